"""Stand-ins for Slurm's commands, which run a script here and name its log as Slurm does."""

import os
import shlex
import sys

COMMANDS = {
    "sbatch": """
        SLURM_JOB_ID=$$ {python} -c '{detach}' "$1" > "$here/$$.pid"
        echo "Submitted batch job $$"
    """,
    "srun": r"""
        log=$(printf %s "$3" | sed 's/%j/'$SLURM_JOB_ID'/g; s/%t/0/g; s/\\//g')
        shift 3
        trap : TERM
        while "$@" >> "$log" 2>&1; rm "$here/$SLURM_JOB_ID.requeue"; do :; done
        rm "$here/$SLURM_JOB_ID.pid"
    """,
    "scontrol": 'touch "$here/$2.requeue"',
    "scancel": 'for job; do kill -TERM -- -"$(cat "$here/$job.pid")"; done',
    "squeue": 'for job in ${{3//,/ }}; do ls "$here/$job.pid"; done',
    "sacct": "",
}
DETACH = (
    "import sys; from subprocess import DEVNULL, Popen; "
    'print(Popen(["bash", sys.argv[1]], stdout=DEVNULL, stderr=DEVNULL, process_group=0).pid)'
)


def install(folder):
    """The PATH on which they come first."""
    for name, body in COMMANDS.items():
        script = body.format(python=shlex.quote(sys.executable), detach=DETACH)
        (folder / name).write_text(f'#!/usr/bin/env bash\nhere=$(dirname "$0")\n{script}\n')
        (folder / name).chmod(0o755)
    return os.pathsep.join([str(folder), os.environ["PATH"]])
