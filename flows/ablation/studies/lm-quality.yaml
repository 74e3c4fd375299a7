about: >
  Table 5 of Howard and Ruder 2018. Both language models are pretrained from random weights. The vanilla one has no dropout,
  AR or TAR in any stage. Its classifier keeps the dropout of its head.
shared:
  directions: [forward]
  finetune_classifier.ngrams: false
  finetune_classifier.adversarial: 0
  pretrain: {enabled: true, random_weights: true}
variants:
  Vanilla LM:
    pretrain: {dropout.multiplier: 0, ar: 0, tar: 0}
    finetune_lm: {dropout.multiplier: 0, ar: 0, tar: 0}
    finetune_classifier.dropout: {embedding: 0, input: 0, weight: 0, hidden: 0}
  AWD-LSTM LM: {}
show: [validation_error, test_error, pretrain_perplexity, finetune_lm_perplexity, seconds]
paper:
  Vanilla LM: {imdb: 5.98, trec: 7.41, ag: 5.76}
  AWD-LSTM LM: {imdb: 5.00, trec: 5.69, ag: 5.38}
