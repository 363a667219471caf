#!/usr/bin/env bash
# The commands behind docs/results.md: about three hours on one CPU core.
# Run it in a folder for the results. Run again, it resumes and skips what is finished.
set -euo pipefail

pretrain() { jromance train --method vanilla --harden.steps 0 "$@"; }

# Learners
pretrain --seeds 3 --first-seed 3 --out vanilla
pretrain --learner vdn --out vdn
pretrain --learner qplex --out qplex
pretrain --env predator-prey --out grid
for map in 3m 2s3z 3s_vs_3z; do pretrain --env "smac-sim/$map" --out "sim-$map"; done

# ROMANCE
jromance audit vanilla --out audit
jromance train --out romance-0
jromance train --first-seed 1 --seeds 2 --out romance-1-2
for team in romance-0 romance-1-2; do
    jromance evaluate "$team" --attack none random audit --json
    jromance evaluate "$team" --attack none audit --env-option engine=jaxmarl --json
done
jromance audit romance-0 --out audit-romance-0
pretrain --out start
jromance evaluate start --attack audit
jromance audit start --search.steps 5e5 --out diverse
jromance audit start --search.steps 5e5 --attacker.diversity-weight 0 --out alike

# ROMAO
modes=(none obs-mode1 obs-mode2 obs-mode3)
jromance audit start --radius 10 --search.steps 5e5 --out audit-obs
own_turns=(--obs-attacker.shares-turns false)
jromance train --init start --method romao --out romao
jromance train --method romao "${own_turns[@]}" --out romao-own-turns
jromance train --init start --method one-agent "${own_turns[@]}" --out one-agent
jromance train --init start --method random-obs --out random-obs
jromance train --init start --method vanilla --out long-vanilla
jromance train --init grid --method vanilla --out grid-vanilla
jromance train --init grid --method romao --out grid-romao
jromance train --init grid --method romao "${own_turns[@]}" --out grid-romao-own-turns
for team in long-vanilla grid-vanilla; do jromance evaluate "$team" --attack "${modes[@]}"; done
jromance defend start
jromance evaluate start --attack "${modes[@]}" --defense
