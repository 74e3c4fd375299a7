about: Table 4 of Howard and Ruder 2018. Without pretraining, the language model learns from the target's text alone.
shared:
  directions: [forward]
  finetune_classifier.ngrams: false
  finetune_classifier.adversarial: 0
variants:
  Without pretraining: {pretrain: {enabled: false, random_weights: true}}
  With pretraining: {}
paper:
  Without pretraining: {imdb: 5.63, trec: 10.67, ag: 5.52}
  With pretraining: {imdb: 5.00, trec: 5.69, ag: 5.38}
