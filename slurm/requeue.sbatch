#!/bin/bash
# A run that outlasts time limits and preemption. The first argument is its folder, and the rest go to `windlass train`:
#   sbatch slurm/requeue.sbatch runs/a --solver solver.prototxt
#SBATCH --job-name=windlass-requeue
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
# Slurm starts the script again after preemption or a lost node, and the log goes on.
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the limit, the ranks get USR1. They then save a checkpoint and exit with 75, as they do on TERM.
# This is for srun: the same signal would kill mpirun's daemons.
#SBATCH --signal=USR1@120

out=${1:?give the folder of the run}
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" windlass train --out "$out" "${@:2}"
status=$?

# The same command continues the run. A job that is being cancelled is no longer RUNNING, and must stay ended.
if ((status == 75)) && [[ $(squeue --noheader --jobs "$SLURM_JOB_ID" --format %T) == RUNNING ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
