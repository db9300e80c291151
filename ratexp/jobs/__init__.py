"""The work behind the commands: training, analysing and summarising, given plain configs."""
