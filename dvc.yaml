# The only definition of the DAG. It is the same for every workspace: params.yaml says what it runs on.
#
# No value from params.yaml goes into a command. DVC tells each process its stage's name in $DVC_STAGE.
# A stage is given only the params listed for it, and lists the code that its outputs depend on.

stages:
  check:
    desc: Refuses bad settings and data. DVC deletes a stage's outputs before it runs, so this comes before them all.
    cmd: python -P -m tasks check
    deps: [params.yaml]
    outs:
      - work/checked:
          cache: false
      - work/if-missing-use-ulmfit-run:
          cache: false

  prepare_corpus:
    desc: Reads the pretraining text, and splits it into documents.
    cmd: python -P -m tasks prepare_corpus
    params: [corpus, tokenize.train, pretrain.enabled]
    deps:
      - work/checked
      - ${corpus.path}
      - tasks/prepare_corpus.py
      - tasks/data/cleaning.py
      - tasks/data/source.py
      - tasks/data/splits.py
      - tasks/data/stored.py
      - ulmfit/columns.py
      - ulmfit/tables
      - ulmfit/text/splits.py
    outs: [work/corpus]

  tokenize:
    desc: Trains or copies the tokenizer, and encodes the corpus.
    cmd: python -P -m tasks tokenize
    params: [start, tokenize]
    deps:
      - work/corpus
      - ${start}/tokenizer.model
      - tasks/tokenize.py
      - tasks/data/stored.py
      - ulmfit/text/documents.py
      - ulmfit/text/tokenizer.py
      - ulmfit/text/words.py
    outs: [pretrained/tokenizer.model, work/corpus_tokens]

  pretrain:
    foreach: ${directions}
    do:
      desc: Trains the general language model, or copies the one that it starts from.
      cmd: python -P -m tasks pretrain
      params: [start, pretrain, hardware, distributed.processes, distributed.nodes]
      deps:
        - ${start}
        - pretrained/tokenizer.model
        - work/corpus_tokens
        - tasks/pretrain.py
        - tasks/curves.py
        - tasks/distributed
        - ulmfit/hardware.py
        - ulmfit/team.py
        - ulmfit/kernels
        - ulmfit/language_model.py
        - ulmfit/model_folder.py
        - ulmfit/nn/adaptive.py
        - ulmfit/nn/dropout.py
        - ulmfit/nn/encoder.py
        - ulmfit/nn/language_network.py
        - ulmfit/nn/sampled_softmax.py
        - ulmfit/text/documents.py
        - ulmfit/text/tokenizer.py
        - ulmfit/text/vocabulary.py
        - ulmfit/text/windows.py
        - ulmfit/text/words.py
        - ulmfit/training
      outs: ["pretrained/${item}"]
      metrics: ["metrics/pretrain/${item}.json"]
      plots:
        - plots/pretrain/${item}.json: &curve {x: all_steps, y: loss}

  prepare:
    foreach: ${targets}
    do:
      desc: Reads a target's rows, and sets its validation and test rows aside.
      cmd: python -P -m tasks prepare
      params: ["targets.${key}.source"]
      deps:
        - work/checked
        - ${item.source.path}
        - tasks/prepare.py
        - tasks/data/cleaning.py
        - tasks/data/source.py
        - tasks/data/splits.py
        - tasks/data/stored.py
        - ulmfit/columns.py
        - ulmfit/tables
        - ulmfit/text/splits.py
      outs: ["work/prepared/${key}"]

  encode:
    foreach: ${targets}
    do:
      desc: Grows the vocabulary where a target needs it, and writes the token files that both directions read.
      cmd: python -P -m tasks encode
      params: [vocabulary]
      deps:
        - work/prepared/${key}/train.parquet
        - work/prepared/${key}/validation.parquet
        - work/prepared/${key}/unlabeled.parquet
        - pretrained/tokenizer.model
        - tasks/encode.py
        - tasks/data/stored.py
        - ulmfit/text/documents.py
        - ulmfit/text/splits.py
        - ulmfit/text/tokenizer.py
        - ulmfit/text/vocabulary.py
        - ulmfit/text/words.py
      outs: ["work/encoded/${key}", "language_models/${key}/tokenizer.model"]

  finetune_lm:
    matrix:
      target: ${targets}
      direction: ${directions}
    desc: Adapts the language model to a target's training and unlabelled text.
    cmd: python -P -m tasks finetune_lm
    params: [finetune_lm, "targets.${item.target}.finetune_lm", hardware, distributed.processes, distributed.nodes]
    deps:
      - pretrained/tokenizer.model
      - pretrained/${item.direction}
      - language_models/${item.target}/tokenizer.model
      - work/encoded/${item.target}/train/language
      - work/encoded/${item.target}/validation/language
      - tasks/finetune_lm.py
      - tasks/curves.py
      - tasks/distributed
      - ulmfit/hardware.py
      - ulmfit/team.py
      - ulmfit/kernels
      - ulmfit/language_model.py
      - ulmfit/model_folder.py
      - ulmfit/nn/adaptive.py
      - ulmfit/nn/dropout.py
      - ulmfit/nn/encoder.py
      - ulmfit/nn/language_network.py
      - ulmfit/nn/sampled_softmax.py
      - ulmfit/text/documents.py
      - ulmfit/text/tokenizer.py
      - ulmfit/text/vocabulary.py
      - ulmfit/text/windows.py
      - ulmfit/text/words.py
      - ulmfit/training
    outs: ["language_models/${item.target}/${item.direction}"]
    metrics: ["metrics/finetune_lm/${item.target}-${item.direction}.json"]
    plots:
      - plots/finetune_lm/${item.target}-${item.direction}.json: *curve

  finetune_classifier:
    foreach: ${targets}
    do:
      desc: Trains a target's classifier, in every direction.
      cmd: python -P -m tasks finetune_classifier
      params: [finetune_classifier, "targets.${key}.finetune_classifier", directions, hardware]
      deps:
        - language_models/${key}
        - work/prepared/${key}/task.json
        - work/prepared/${key}/train.parquet
        - work/prepared/${key}/validation.parquet
        - work/encoded/${key}/train
        - work/encoded/${key}/validation
        - tasks/finetune_classifier.py
        - tasks/curves.py
        - tasks/data/stored.py
        - ulmfit/calibration.py
        - ulmfit/classifier.py
        - ulmfit/classifier_tuning.py
        - ulmfit/columns.py
        - ulmfit/hardware.py
        - ulmfit/team.py
        - ulmfit/kernels
        - ulmfit/labels.py
        - ulmfit/language_model.py
        - ulmfit/metrics.py
        - ulmfit/model_folder.py
        - ulmfit/ngrams.py
        - ulmfit/nn
        - ulmfit/probe.py
        - ulmfit/self_training.py
        - ulmfit/text/batches.py
        - ulmfit/text/documents.py
        - ulmfit/text/ngram_keys.py
        - ulmfit/text/splits.py
        - ulmfit/text/tokenizer.py
        - ulmfit/text/vocabulary.py
        - ulmfit/text/windows.py
        - ulmfit/text/words.py
        - ulmfit/training
      outs: ["models/${key}"]
      metrics: ["metrics/finetune_classifier/${key}.json"]
      plots:
        - plots/finetune_classifier/${key}.json: *curve

  evaluate:
    foreach: ${targets}
    do:
      desc: Scores a target's classifier on the test rows, writes its report, and predicts the rows that have no labels.
      cmd: python -P -m tasks evaluate
      params: [hardware]
      deps:
        - models/${key}
        - work/prepared/${key}
        - plots/finetune_classifier/${key}.json
        - tasks/evaluate.py
        - tasks/data/stored.py
        - ulmfit/calibration.py
        - ulmfit/classifier.py
        - ulmfit/columns.py
        - ulmfit/evaluation.py
        - ulmfit/explanation.py
        - ulmfit/hardware.py
        - ulmfit/team.py
        - ulmfit/kernels
        - ulmfit/labels.py
        - ulmfit/metrics.py
        - ulmfit/model_folder.py
        - ulmfit/ngrams.py
        - ulmfit/nn
        - ulmfit/report
        - ulmfit/text/batches.py
        - ulmfit/text/documents.py
        - ulmfit/text/ngram_keys.py
        - ulmfit/text/splits.py
        - ulmfit/text/tokenizer.py
        - ulmfit/text/words.py
      outs: ["predictions/${key}", "reports/${key}.html"]
      metrics: ["metrics/${key}.json"]
      plots:
        - plots/evaluate/${key}.json: {template: confusion, x: actual, y: predicted}

  glue:
    desc: GLUE's scores and a submission, from the targets that are GLUE tasks.
    cmd: python -P -m tasks glue
    params: [glue, targets]
    deps: [metrics, predictions, tasks/glue.py, tasks/data/glue_tasks.py, tasks/data/source.py]
    outs: [results/glue-submission.zip]
    metrics: [results/glue.json]

  summary:
    desc: All scores on one page.
    cmd: python -P -m tasks summary
    params: [directions, targets]
    deps: [metrics, results/glue.json, tasks/summary.py, tasks/markdown.py]
    outs: [results/summary.md]
