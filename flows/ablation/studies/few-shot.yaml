about: >
  Error against the number of labels. Supervised, the language model reads only the labelled rows. There are no validation
  rows, so these are all the labels that are used, and each seed draws them anew.
shared:
  directions: [forward]
  finetune_classifier.ngrams: false
  finetune_classifier.adversarial: 0
  source.validation_share: 0
  finetune_lm.epochs: auto
  finetune_classifier: {epochs: auto, fewest_steps: 32}
across:
  source.most_labels: [100, 300, 1000, 3000, 10000]
variants:
  From scratch:
    source: {spare_text: false, unlabeled: []}
    finetune_lm.epochs: 0
    finetune_classifier: {from_scratch: true, unfreezing: all, layer_decay: 1}
  Supervised:
    source: {spare_text: false, unlabeled: []}
  With unlabelled text: {}
show: [test_error, seconds]
