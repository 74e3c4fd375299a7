about: >
  Each row changes one thing in the first, which has full embeddings, the full softmax, variational dropout and no averaging.
  Embeddings and softmaxes change from pretraining on. Dropout and averaging change in fine-tuning, where text is read many times.
shared:
  directions: [forward]
  finetune_classifier.ngrams: false
  finetune_classifier.adversarial: 0
  pretrain: {enabled: true, random_weights: true, sampled_softmax: false, architecture: {embedding: full, softmax: full}}
  finetune_lm: {sampled_softmax: false, dropout.variational: true, averaging.kind: none}
  finetune_classifier: {dropout.variational: true, averaging.kind: none}
variants:
  Baseline: {}
  Adaptive embeddings:
    pretrain.architecture.embedding: adaptive
  Adaptive embeddings + softmax:
    pretrain.architecture: {embedding: adaptive, softmax: adaptive}
  Sampled softmax:
    pretrain.sampled_softmax: true
    finetune_lm.sampled_softmax: true
  Ordinary dropout:
    finetune_lm.dropout.variational: false
    finetune_classifier.dropout.variational: false
  No dropout:
    finetune_lm.dropout.multiplier: 0
    finetune_classifier.dropout.multiplier: 0
  Mean of snapshots:
    finetune_lm.averaging.kind: snapshots
    finetune_classifier.averaging.kind: snapshots
  Moving average:
    finetune_lm.averaging.kind: ema
    finetune_classifier.averaging.kind: ema
  NT-ASGD:
    finetune_lm.averaging.kind: nt_asgd
    finetune_classifier.averaging.kind: nt_asgd
show: [pretrain_perplexity, finetune_lm_perplexity, validation_error, pretrain_speed, finetune_lm_speed, weights]
