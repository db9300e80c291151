# Each layer's resolution H[s] and relevance H[k], and which layer is nearest to Zipf's law.
relevance:
  _target_: ratexp.analyses.relevance.relevance
  k_min: null # fit the power law to states seen at least this often; null searches for it
  k_max: null # and at most this often; null for no limit
