# covey submit search.yaml, and then covey metrics last
name: spirals-search
command: python train.py --lr ${{ lr }} --width ${{ width }}
sweep:
  params: {lr: {log: [1e-4, 0.3]}, width: {integer: [4, 128]}}
  method: random          # or optuna, if your Python has it
  trials: 16
  seed: 1
  goal: {minimize: val_loss}
  earlyStop: {minSteps: 100, factor: 3}
