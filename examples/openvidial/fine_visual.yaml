# The FineVisual recipe for Hydra:
#
#   fairseq-hydra-train --config-dir examples/openvidial --config-name fine_visual \
#       task.data=/absolute/DATA checkpoint.save_dir=/absolute/SAVE_DIR
common:
  user_dir: mmdial_fairseq
task:
  _name: openvidial
  data: ???
model:
  _name: fine_visual
  dropout: 0.3
  share_decoder_input_output_embed: true
criterion:
  _name: cross_entropy
dataset:
  batch_size: 128
  max_tokens: 8000
optimization:
  lr: [2e-4]
  max_epoch: 20
optimizer:
  _name: adam
  adam_betas: (0.9, 0.999)
lr_scheduler:
  _name: inverse_sqrt
  warmup_updates: 6000
  warmup_init_lr: 1e-7
checkpoint:
  keep_last_epochs: 5
