about: >
  Table 7 of Howard and Ruder 2018: ways to fine-tune the classifier. Full trains all layers at once, Last only the head, and
  Freez thaws one more layer each epoch, or sooner in a short run. discr has discriminative rates, stlr the slanted triangle,
  and cos cosine annealing.
shared:
  directions: [forward]
  finetune_classifier.ngrams: false
  finetune_classifier.adversarial: 0
  finetune_classifier: {layer_decay: 1, schedule: constant, thaw_epochs: auto}
variants:
  From scratch: {finetune_classifier: {unfreezing: all, from_scratch: true}}
  Full: {finetune_classifier: {unfreezing: all}}
  Full + discr: {finetune_classifier: {unfreezing: all, layer_decay: 2.6}}
  Last: {finetune_classifier: {unfreezing: last}}
  Chain-thaw: {finetune_classifier: {unfreezing: chain_thaw}}
  Freez: {finetune_classifier: {unfreezing: gradual}}
  Freez + discr: {finetune_classifier: {unfreezing: gradual, layer_decay: 2.6}}
  Freez + stlr: {finetune_classifier: {unfreezing: gradual, schedule: slanted_triangle}}
  Freez + cos: {finetune_classifier: {unfreezing: gradual, schedule: cosine}}
  Freez + discr + stlr: {finetune_classifier: {unfreezing: gradual, layer_decay: 2.6, schedule: slanted_triangle}}
paper:
  From scratch: {imdb: 9.93, trec: 13.36, ag: 6.81}
  Full: {imdb: 6.87, trec: 6.86, ag: 5.81}
  Full + discr: {imdb: 5.57, trec: 6.21, ag: 5.62}
  Last: {imdb: 6.49, trec: 16.09, ag: 8.38}
  Chain-thaw: {imdb: 5.39, trec: 6.71, ag: 5.90}
  Freez: {imdb: 6.37, trec: 6.86, ag: 5.81}
  Freez + discr: {imdb: 5.39, trec: 5.86, ag: 6.04}
  Freez + stlr: {imdb: 5.04, trec: 6.02, ag: 5.35}
  Freez + cos: {imdb: 5.70, trec: 6.38, ag: 5.29}
  Freez + discr + stlr: {imdb: 5.00, trec: 5.69, ag: 5.38}
