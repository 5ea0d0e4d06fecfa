# covey submit job.yaml, and then covey ui
name: spirals
command: python train.py --lr ${{ lr }} --width ${{ width }}
sweep:
  params: {lr: [0.003, 0.01, 0.05], width: [16, 64]}
  parallel: 2
