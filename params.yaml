# All settings of the DAG in dvc.yaml. Edit them, then run `dvc repro` or `ulmfit run`.
# A target's source lists only what differs from the defaults: see docs/data.md in ulmfit's repository.

hardware:                       # the same seed gives the same weights on the same CPU and threads
  device: auto                  # auto, cpu, cuda or cuda:N
  precision: auto               # auto: bfloat16 where the hardware has it
  threads: 2                    # CPU threads of one stage
distributed:                    # language models, on several GPUs or machines
  processes: 1                  # on each machine, one for each GPU; each takes batch_size rows
  nodes: 1                      # machines; the others run `ulmfit join ADDRESS`
  address: 127.0.0.1:29500      # with several nodes: this machine's, as the others reach it
start: ulmfit/pretrained/small  # a language model's folder: ulmfit/pretrained/small or base, or your own
directions: [forward, backward] # with both, the two classifiers are averaged
corpus:                         # the text to pretrain on
  path: sample/corpus.txt       # a file, a folder with a file for each split, or a .hub file that names a Hugging Face data set
  text: text                    # the text's column, in tables
  layout: documents             # a row is one of the documents, or a line of wikitext; wikitext_verbatim leaves it uncleaned
  validation_share: 0.1         # of the documents, where there is no validation split
tokenize:                       # the sentencepiece tokenizer
  unit: subword                 # subword, word, or spaced_word: what stands between spaces
  vocabulary_size: 16384        # pieces; fewer if the text is too small for them
  excerpts: 50000               # learn subwords from this many random excerpts of up to 1000 characters
  train: false                  # learn a new tokenizer from the corpus; otherwise keep that of `start`
pretrain:                       # the general language model
  epochs: 1.0                   # may be a fraction; auto: by the amount of data
  batch_size: 64                # rows in a batch, at most
  fewest_steps: 8               # little data gets fewer rows in a batch, to give an epoch this many steps
  optimizer: adamw              # adamw, sgd, or muon: on each gate's block of the LSTM, with AdamW elsewhere
  learning_rate: 0.0003         # the top layer group's peak
  layer_decay: 1.0              # discriminative rates: each lower group's is divided by this; 1 is off
  schedule: slanted_triangle    # slanted_triangle, cosine or constant
  cut_fraction: 0.05            # slanted triangle: the share of steps in which the rate rises
  rate_ratio: 100.0             # slanted triangle and cosine: the peak rate over the lowest
  unfreezing: all               # all, last (the top group alone), gradual or chain_thaw
  thaw_epochs: auto             # until the next group thaws; auto: one, or less in a short run
  betas: [0.9, 0.99]            # AdamW's
  weight_decay: 0.1             # decoupled, on matrices only
  gradient_clip: 0.25           # the largest norm of the whole gradient
  dropout:                      # AWD-LSTM's five dropouts
    multiplier: 0.1             # scales all five rates
    embedding: 0.02             # whole words
    input: 0.25                 # the first layer's input
    weight: 0.2                 # the hidden-to-hidden weights
    hidden: 0.15                # between layers
    output: 0.1                 # the last layer's output
    variational: true           # false: input, hidden and output get a new mask at each step
  averaging:                    # of the weights, over the steps
    kind: none                  # none, snapshots, ema or nt_asgd
    every: auto                 # steps between snapshots or checks; auto: an epoch, or 1/24 of the run if less
    snapshots: 5                # snapshots: how many of the last are averaged
    decay: 0.99                 # ema: a step's weight, over that of the next
    patience: 5                 # nt_asgd: starts at a check that is worse than the best before the last so many
  seed: 0                       # of this stage alone
  max_tokens: 1000000000000     # cuts the epochs short at this many tokens
  window: 70                    # steps of backpropagation through time
  variable_window: false        # draw each window's length from a few sizes around that
  sampled_softmax: false        # train each batch against its targets and sampled tokens alone
  negatives: 4096               # sampled softmax: about this many tokens are sampled
  ar: 2.0                       # the weight of the penalty on large activations
  tar: 1.0                      # the weight of the penalty on their change from step to step
  enabled: true                 # train on the corpus; otherwise the weights stay as they start
  random_weights: false         # start from random weights, not from those of `start`
  architecture:                 # of random weights
    width: 256                  # of the embeddings and the last layer
    hidden: 512                 # of the other layers
    layers: 3                   # LSTM layers
    embedding: full             # full, or adaptive: narrower for rarer tokens
    softmax: full               # full, or adaptive: tied to adaptive embeddings
    cutoffs: []                 # adaptive: the ranks at which bands start; []: by the vocabulary's size
    shrink: 4                   # adaptive: each band is this many times narrower than the last
vocabulary:                     # for a target's text that the tokenizer cuts badly
  pieces: 8000                  # are added at most; 0 never adds any
  least_saving: 0.15            # subwords are added if they spare this share of the text's tokens
finetune_lm:                    # the language model, on each target's text
  epochs: 1.0                   # may be a fraction; auto: by the amount of data
  batch_size: 32                # rows in a batch, at most
  fewest_steps: 8               # little data gets fewer rows in a batch, to give an epoch this many steps
  optimizer: adamw              # adamw, sgd, or muon: on each gate's block of the LSTM, with AdamW elsewhere
  learning_rate: 0.002          # the top layer group's peak
  layer_decay: 1.3              # discriminative rates: each lower group's is divided by this; 1 is off
  schedule: slanted_triangle    # slanted_triangle, cosine or constant
  cut_fraction: 0.1             # slanted triangle: the share of steps in which the rate rises
  rate_ratio: 32.0              # slanted triangle and cosine: the peak rate over the lowest
  unfreezing: gradual           # all, last (the top group alone), gradual or chain_thaw
  thaw_epochs: 0.03             # until the next group thaws; auto: one, or less in a short run
  betas: [0.9, 0.99]            # AdamW's
  weight_decay: 0.01            # decoupled, on matrices only
  gradient_clip: 0.25           # the largest norm of the whole gradient
  dropout:                      # AWD-LSTM's five dropouts
    multiplier: 1.0             # scales all five rates
    embedding: 0.02             # whole words
    input: 0.25                 # the first layer's input
    weight: 0.2                 # the hidden-to-hidden weights
    hidden: 0.15                # between layers
    output: 0.1                 # the last layer's output
    variational: true           # false: input, hidden and output get a new mask at each step
  averaging:                    # of the weights, over the steps
    kind: none                  # none, snapshots, ema or nt_asgd
    every: auto                 # steps between snapshots or checks; auto: an epoch, or 1/24 of the run if less
    snapshots: 5                # snapshots: how many of the last are averaged
    decay: 0.99                 # ema: a step's weight, over that of the next
    patience: 5                 # nt_asgd: starts at a check that is worse than the best before the last so many
  seed: 0                       # of this stage alone
  max_tokens: 1000000000000     # cuts the epochs short at this many tokens
  window: 70                    # steps of backpropagation through time
  variable_window: false        # draw each window's length from a few sizes around that
  sampled_softmax: false        # train each batch against its targets and sampled tokens alone
  negatives: 4096               # sampled softmax: about this many tokens are sampled
  ar: 2.0                       # the weight of the penalty on large activations
  tar: 1.0                      # the weight of the penalty on their change from step to step
finetune_classifier:            # each target's classifier
  epochs: 4.0                   # may be a fraction; auto: by the amount of data
  batch_size: 16                # rows in a batch, at most
  fewest_steps: 1               # little data gets fewer rows in a batch, to give an epoch this many steps
  optimizer: adamw              # adamw, sgd, or muon: on each gate's block of the LSTM, with AdamW elsewhere
  learning_rate: 0.003          # the top layer group's peak
  layer_decay: 1.2              # discriminative rates: each lower group's is divided by this; 1 is off
  schedule: slanted_triangle    # slanted_triangle, cosine or constant
  cut_fraction: 0.2             # slanted triangle: the share of steps in which the rate rises
  rate_ratio: 32.0              # slanted triangle and cosine: the peak rate over the lowest
  unfreezing: gradual           # all, last (the top group alone), gradual or chain_thaw
  thaw_epochs: 0.15             # until the next group thaws; auto: one, or less in a short run
  betas: [0.8, 0.99]            # AdamW's
  weight_decay: 0.01            # decoupled, on matrices only
  gradient_clip: 1.0            # the largest norm of the whole gradient
  dropout:                      # AWD-LSTM's five dropouts
    multiplier: 0.2             # scales all five rates
    embedding: 0.05             # whole words
    input: 0.4                  # the first layer's input
    weight: 0.5                 # the hidden-to-hidden weights
    hidden: 0.3                 # between layers
    output: 0.4                 # the last layer's output
    variational: true           # false: input, hidden and output get a new mask at each step
  averaging:                    # of the weights, over the steps
    kind: none                  # none, snapshots, ema or nt_asgd
    every: auto                 # steps between snapshots or checks; auto: an epoch, or 1/24 of the run if less
    snapshots: 5                # snapshots: how many of the last are averaged
    decay: 0.99                 # ema: a step's weight, over that of the next
    patience: 5                 # nt_asgd: starts at a check that is worse than the best before the last so many
  seed: 0                       # of this stage alone
  token_budget: 32768           # tokens in a batch, padding included, at most; it bounds the memory
  label_smoothing: 0.05         # for classes
  adversarial: 0.02             # in half the batches, embeddings are nudged to raise the loss, by this share
  metric: auto                  # chooses the epoch to keep, the thresholds and the champion; auto: by the labels
  from_scratch: false           # start from random weights, not from the language model's
  ngrams: true                  # blend in a linear model over n-grams; not for pairs or numbers
  character_runs: true          # with little text, the n-grams include runs of characters
  self_training: true           # with few labels, the n-grams also learn guesses on unlabelled text
  learn_validation: true        # in the end, the n-grams also learn the validation rows
  head:                         # on top of the encoder
    pooling: concat             # concat: the last, largest and mean output; or last
    width: 128                  # between its two linear blocks
    span: 1024                  # gradients, and a pair's alignment, cover at most a text's last so many tokens
glue:                           # for the targets that are GLUE tasks
  wnli: majority                # what the overall score takes for WNLI, whose dev set reuses training sentences with the other label
promotion:                      # of a new classifier to its target's champion
  automatic: true               # false: a flow only registers and compares, and `ulmfit promote` promotes
  most_shrinkage: 0.2           # of the champion's labelled rows, this share may be gone; 1 is any
  most_relabelled: 0.2          # of its texts, this share may have other labels
  command: ''                   # runs after each promotion, without a shell: to restart your server, say
targets:                        # the labelled data sets
  tickets:
    source:
      path: sample/tickets.csv
      note: Demo sample, model-written and model-labelled. Not a benchmark score.
    finetune_lm: {}
    finetune_classifier: {}
  paraphrase:
    source:
      text: [sentence1, sentence2]
      path: sample/paraphrase
      classes: [different, same]
      positive: same
      test: validation
      note: Demo sample, model-written and model-labelled. Not a benchmark score.
    finetune_lm: {}
    finetune_classifier: {}
  similarity:
    source:
      text: [sentence1, sentence2]
      path: sample/similarity
      task: regression
      test: validation
      note: Demo sample, model-written and model-labelled. Not a benchmark score.
    finetune_lm: {}
    finetune_classifier: {}
  entailment:
    source:
      text: [premise, hypothesis]
      path: sample/entailment
      classes: [entailment, neutral, contradiction]
      test: validation
      note: Demo sample, model-written and model-labelled. Not a benchmark score.
    finetune_lm: {}
    finetune_classifier: {}
