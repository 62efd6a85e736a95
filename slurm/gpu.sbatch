#!/bin/bash
# Trains with one rank for each GPU, and gradients averaged by NCCL. Arguments go to `windlass train`:
#   sbatch --nodes=2 slurm/gpu.sbatch --solver solver.prototxt --out runs/a
#SBATCH --job-name=windlass-gpu
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00

# NCCL then says which network it took. "NET/Socket" on a fast fabric means that the site's NCCL plugin is not loaded.
export NCCL_DEBUG=${NCCL_DEBUG:-INFO} NCCL_DEBUG_SUBSYS=${NCCL_DEBUG_SUBSYS:-INIT,NET}

# Each rank takes the GPU of its place on the node. NCCL needs it to see the others too, so GPUs are not bound.
# With --device cuda, a missing GPU is an error and not a slow run on the CPU.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --gpu-bind=none --kill-on-bad-exit=1 \
  windlass train --device cuda "$@"
