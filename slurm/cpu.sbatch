#!/bin/bash
# Trains on CPUs, with gradients averaged over all ranks. Arguments go to `windlass train`:
#   sbatch slurm/cpu.sbatch --solver solver.prototxt --out runs/a
# Options before the script's name override these, as in `sbatch --nodes=8 --partition=big slurm/cpu.sbatch ...`.
#SBATCH --job-name=windlass-cpu
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00

# Without a PMI plugin, srun starts separate jobs of one rank: Open MPI needs pmix, and MPICH pmi2.
# Some releases of srun do not inherit --cpus-per-task, and leave each rank one core.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 \
  windlass train --device cpu "$@"
