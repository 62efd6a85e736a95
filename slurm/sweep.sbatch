#!/bin/bash
# Times a training on 1, 2, 4, ... workers of one allocation, and writes FOLDER/report.html, sweep.csv and plots:
#   sbatch --nodes=16 slurm/sweep.sbatch runs/sweep --solver solver.prototxt
# With --batch each worker keeps its work (weak scaling); with --global-batch they share it (strong scaling).
# The same command continues an interrupted sweep. `windlass sweep --slurm` asks for each point's nodes alone instead.
#SBATCH --job-name=windlass-sweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --exclusive
#SBATCH --time=1:00:00
set -euo pipefail

exec windlass sweep --out "${1:?give a folder for the results}" --threads "$SLURM_CPUS_PER_TASK" -- train "${@:2}"
