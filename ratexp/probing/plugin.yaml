components:
  ratexp.probing.files.inputs:
    name: "{path.name}"
  ratexp.probing.named.NamedNetwork:
    name: probe of {network}
    alone: true  # a pretrained network is large, and fills the cores by itself
  ratexp.analyses.probe.probe:
    row_keys:
      components: [layer, components]
    leading: []
    compared: []

commands:
  probe:
    run: ratexp.probing.command.main
    help: "read a pretrained network's layers on your inputs, and record the run (-m: a sweep)"

groups: [networks]

format: 1
migrations:
  result: ratexp.probing.migrations.result
