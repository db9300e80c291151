# A report explains a term wherever it, or one of its other spellings, stands in a section's text.
terms:
  layer:
    meaning: >-
      One level of the model, counted from 1. Layer 1 is the most detailed, and later ("deeper") layers are
      meant to be briefer. In a network it is a hidden layer, and in other models one size of explanation,
      such as a tree with so many leaves.
  pair of layers:
    also: [pairs of layers, pair]
    meaning: A layer and the next deeper one. "5→6" compares layer 6 with layer 5, and stands at layer 6 in figures and tables.
  state:
    meaning: >-
      What one layer makes of one row of data: a pattern of on and off units, or a number such as a tree's leaf. The
      layer cannot tell apart the rows that share a state.
  bit:
    meaning: >-
      The unit of information: one yes-or-no answer. Naming one of 8 equally common things takes 3 bits, and
      fewer if some are much commoner than others.
  entropy:
    also: ["H[p]", "H[q]"]
    meaning: >-
      How many bits it takes on average to say which outcome occurred, written H. Here it is the length, or
      cost, of an explanation.
  resolution:
    also: ["H[s]"]
    meaning: >-
      H[s], the entropy of a layer's states in bits: how finely the layer tells rows apart. It is 0 if all M
      training rows share one state, and log M if each has its own.
  relevance:
    also: ["H[k]"]
    meaning: >-
      H[k], the entropy in bits of k, the number of rows that share a row's state. It is high when a layer has
      common, middling and rare states, and 0 when all have the same count. Where no two have the same count, as
      in a layer with few states, it just equals the resolution.
  M:
    meaning: The number of training rows, also called samples.
  held-out rows:
    also: [held-out, held out]
    meaning: Rows that were kept out of training, so that a score on them shows what to expect on new rows.
  label:
    meaning: The answer that comes with each row, such as an image's digit or the decision in a table.
  standard error:
    also: ["±"]
    meaning: >-
      The typical size of an estimate's error from having only so many rows, written after ± unless the text
      says otherwise. It leaves out the spread between seeds, which is often larger.
  seed:
    meaning: >-
      The number that fixes a run's random choices. Runs that differ only in their seed show how much of a
      result is chance.
  job:
    meaning: One run of a sweep. A sweep has a job for each combination of the values that it was given.
  setting:
    meaning: The jobs of a sweep that differ only in their seed. Their results are averaged.
  statistically significant:
    meaning: >-
      Too large to put down to the luck of the seeds. If the settings were alike, about 1 sweep in 20 would
      still show a significant difference, however many comparisons it made (Holm's correction).
  epoch:
    meaning: One pass of training over all the training rows.

# The heading of each analysis's section, and the lines under it.
analyses:
  layers:
    heading: Distributions and training
    about: How the rows spread over each layer's states, and how training went.


metrics:
  deepest_resolution: The resolution of the deepest layer.

# Columns that mean the same in every table, a plugin's too.
columns:
  layer: The layer's number, from 1 at the most detailed.
  shallow: The shallower layer of the pair, whose distribution is q.
  deep: The deeper layer of the pair, whose distribution is p.

# What a sweep's tables add to the name of a column that they average.
suffixes:
  _sd: The standard deviation of {column} between the jobs. Empty for a single job.
  _jobs: The number of jobs that have a value of {column}.

# Each table's heading and columns. It also has the columns of the tables that it is `like`.
tables:
  layers:
    heading: Each layer's size
    columns:
      submodule: The layer's own name in its network.
      width: The number of on or off units that make up a state. For a model without units, such as a decision tree, it counts the possible states.
      states: The number of different states that the training rows land on.
      resolution: How finely the layer tells rows apart, as the bits that it takes to name a row's state, H[s].
      relevance: How varied the sizes of its states are, as the bits that it takes to say how many rows share a row's state, H[k].
  overview:
    heading: The layers at a glance
    about: A number for a pair of layers stands on the row of the deeper one.
    like: [layers]
  distributions:
    heading: Each layer's distribution
    about: States with the same count share a row.
    columns:
      first_rank: The rank of the first of these states, from 1 at the commonest.
      last_rank: The rank of the last of them.
      count: The training rows on each of these states.
      probability: That count as a share of all training rows.
  training:
    heading: Training, epoch by epoch
    like: [layers]
    columns:
      epoch: The passes through the training rows so far.
  single_numbers:
    columns: {name: '', value: '', meaning: ''}
  sweep/jobs:
    heading: The jobs
    about: Each job is one run, with a page of its own.
    columns:
      job: The job's number in the sweep, from 0.
      outcome: finished, failed, killed, running, waiting or not started.
      reason: Why it did not finish.
      folder: Its folder, inside the sweep's.
      warnings: The number of warnings on its own page.
      objective: The number by which the search ranked it.
      best: Whether it won the search.
  sweep/summary:
    heading: Every job and layer
    about: A number for a pair of layers stands on the row of the deeper one. Pages show only the main columns.
    like: [layers, training]
    columns:
      job: The job's number in the sweep, from 0.
      setting: The job's values of the options in which the jobs differ, other than the seed.
      width_in: What the width counts, binary units or codes such as a tree's leaves.
  sweep/means:
    heading: Means for each setting and layer
    about: Pages show only the main columns. The same are in means.md and means.tex.
    like: [sweep/summary]
    columns:
      jobs: The number of jobs behind this row.
  sweep/sweep:
    heading: Means over the seeds
    about: Jobs that differ only in their seed share a setting, and are averaged.
  sweep/metrics:
    heading: Means of the single numbers
    like: [sweep/means]
    columns:
      metric: A number that stands for a whole job. One that starts with headline/ is a headline in MLflow.
      mean: Its mean over the setting's jobs.
      sd: Its standard deviation between them.
  sweep/contrasts:
    heading: By how much do the settings differ?
    about: >-
      Each value of a swept option is compared with its first value, the baseline, while all other options
      stay equal. The intervals show how far a difference could move with other seeds. Other data could move
      it further. The same table is in contrasts.md and contrasts.tex, and contrasts.csv also compares
      further numbers.
    columns:
      key: The option whose values are compared.
      metric: The number that is compared.
      value: The option's value.
      baseline: The value that it is set against.
      n: The number of seeds that were used. If they are not paired, it counts the side that has fewer.
      paired: Whether the same seeds are compared on both sides. Otherwise the interval is Welch's.
      difference: The mean with this value, minus the mean with the baseline. If paired, it uses only the seeds that have a value on both sides.
      low: The lower end of the difference's 95% interval. It is empty with only one seed.
      high: Its upper end.
      p_value: The chance of so large a difference if the two values were alike.
      p_corrected: The same after Holm's correction for the number of comparisons that the answer makes.
      sd: The standard deviation of the paired differences.
      seeds: The number of seeds that were trained, on the side that has fewer.
      seeds_higher: The paired seeds in which this value gives more than the baseline.
  figures:
    heading: The numbers behind the figures
    about: Each figure has a CSV beside it, with columns of the other tables and these.
    like: [sweep/means, sweep/contrasts, distributions, training]
