about: >
  Table 6 of Howard and Ruder 2018: ways to fine-tune the language model. Full trains all layers at once, discr has
  discriminative rates, and stlr the slanted triangle.
shared:
  directions: [forward]
  finetune_classifier.ngrams: false
  finetune_classifier.adversarial: 0
variants:
  No LM fine-tuning: {finetune_lm: {epochs: 0}}
  Full: {finetune_lm: {unfreezing: all, layer_decay: 1, schedule: constant}}
  Full + discr: {finetune_lm: {unfreezing: all, layer_decay: 2.6, schedule: constant}}
  Full + discr + stlr: {finetune_lm: {unfreezing: all, layer_decay: 2.6, schedule: slanted_triangle}}
show: [validation_error, test_error, finetune_lm_perplexity, seconds]
paper:
  No LM fine-tuning: {imdb: 6.99, trec: 6.38, ag: 6.09}
  Full: {imdb: 5.86, trec: 6.54, ag: 5.61}
  Full + discr: {imdb: 5.55, trec: 6.36, ag: 5.47}
  Full + discr + stlr: {imdb: 5.00, trec: 5.69, ag: 5.38}
