# covey submit nightly.yaml, and then covey schedule list
name: nightly
command: python train.py
params: {when: 30 2 * * mon-fri}
schedule: {cron: "${{ when }}", timeZone: Europe/Berlin}
