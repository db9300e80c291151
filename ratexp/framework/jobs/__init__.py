"""The work behind the commands, given plain configs.

`train` holds a run's whole life, and is the place to start reading. `analyze` adds analyses to a run.
`sweep` launches a `worker` for each job, and ends with the `summary`. They all share `job` (what a run is to
do), `resume` (working in a folder that was begun before), `mirror` (MLflow) and `background` (a second core).
"""
