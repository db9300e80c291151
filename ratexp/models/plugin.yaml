components:
  ratexp.models.dbn.DBN: &network
    compared: [reconstruction_error, pseudo_likelihood]
    plotted: false  # each job's page has the whole curves
  ratexp.models.dbn.SupervisedDBN: *network
  ratexp.models.dbn.tapered_dbn: *network
