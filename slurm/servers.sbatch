#!/bin/bash
# Parameter servers without GPUs, beside workers with them, as one heterogeneous job. Arguments go to `windlass train`:
#   sbatch --partition=cpu : --partition=gpu slurm/servers.sbatch --solver solver.prototxt --sync ssp --out runs/a
# Slurm starts such a job only when it finds different nodes for the two parts.
#SBATCH --job-name=windlass-servers
# The servers come first, since the first ranks serve.
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=2
#SBATCH --time=1:00:00
#SBATCH hetjob
#SBATCH --nodes=1
#SBATCH --ntasks=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00

# One srun makes one MPI job of both parts; mpirun would see only the first.
# Slurm 22.05's can hang after the ranks have ended. `windlass submit` guards against that.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit=1 \
  --cpus-per-task="$SLURM_CPUS_PER_TASK_HET_GROUP_0" : \
  --cpus-per-task="$SLURM_CPUS_PER_TASK_HET_GROUP_1" --gpu-bind=none \
  windlass train --servers "$SLURM_NTASKS_HET_GROUP_0" --device cuda "$@"
