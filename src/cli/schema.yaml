# What `covey schema` prints. It adds the frameworks' names.
$schema: http://json-schema.org/draft-07/schema#
title: A Covey job
type: object
additionalProperties: false
patternProperties:
  ^(x-|\.): {description: "Your own, for holding anchors."}

definitions:
  framework: {}
  parameter: &parameter {type: string, pattern: '\$\{\{.+\}\}'}
  text: &text {type: [string, number, boolean]}
  texts: &texts {type: [array, string], items: *text}
  count: &count {anyOf: [{type: integer, minimum: 0}, {type: string, pattern: '^\d+$'}, *parameter]}
  allowance: &allowance {anyOf: [*count, {const: unlimited}]}
  flag: &flag {anyOf: [{type: boolean}, *parameter]}
  duration: &duration
    anyOf: [{type: number, minimum: 0}, {type: string, pattern: '^\s*([\d.]+\s*[a-zA-Z]*\s*)+$', examples: [90s, 1h30m, 2d]}, *parameter]
  exitCodes: &exitCodes {type: [array, integer, string], items: {type: [integer, string]}}
  command: &command
    <<: *texts
    type: [array, string, boolean]
    description: A string goes to a shell, and a list is the argument vector.
  env: &env
    description: Variables. A secret is masked in all output.
    type: object
    additionalProperties:
      type: [string, number, boolean, "null", object]
      minProperties: 1
      maxProperties: 1
      additionalProperties: false
      properties:
        fromEnv: {type: string, description: A secret from this variable of the submitter's.}
        fromFile: {type: string, description: A secret from this file.}
        secret: {type: string, description: "A Kubernetes secret, as NAME/KEY."}
  rules: &rules
    description: What to do when something happens to a replica. The first match wins.
    type: array
    items:
      type: object
      required: [when, then]
      additionalProperties: false
      properties:
        when: {enum: [failed, lost, succeeded, roleSucceeded, pending]}
        then: {enum: [fail, succeed, cancel, ignore, restartJob, restartRole, restartReplica]}
        exitCodes: {<<: *exitCodes, description: Only these codes and ranges.}
        replica: {<<: *count, description: Only the replica with this index.}
        max: {<<: *allowance, description: How often the rule may match.}
        after: {<<: *duration, description: How long to wait first.}
  role:
    type: [object, "null"]
    additionalProperties: false
    properties:
      replicas: {<<: *count, description: How many pods or nodes., default: 1}
      processes: {anyOf: [*count, {const: gpu}], description: In each replica. `gpu` means one for each GPU., default: 1}
      resources:
        description: For each replica, as a map or like "cpu=4,memory=16Gi,gpu=1".
        type: [object, string]
        additionalProperties: false
        patternProperties: {/|^hugepages-|^ephemeral-storage$: *text}
        properties:
          cpu: {<<: *text, examples: [4, 500m]}
          memory: {<<: *text, examples: [16Gi]}
          gpu: *count
      elastic:
        description: The role runs with as many replicas as there is room for.
        type: object
        required: [min, max]
        additionalProperties: false
        properties: {min: *count, max: *count}
      command: *command
      workdir: {<<: *text, description: In place of the job's.}
      image: {<<: *text, description: In place of the job's.}
      hostname: {<<: *text, description: In place of the job's.}
      env: *env
      launch: {enum: [perProcess, perReplica], description: "`perReplica` runs the command once, for a launcher like torchrun."}
      completion: {enum: [required, service, finish], description: What the role's end means for the job.}
      minSucceeded: {<<: *count, description: How many replicas have to succeed.}
      dependsOn: {type: object, additionalProperties: {enum: [started, ready, succeeded]}, description: Roles to wait for.}
      readyPort: {<<: *count, description: "A replica is ready once this TCP port is open. By default, once it opens any."}
      rules: *rules
      pod: {type: object, description: A Kubernetes pod template to merge.}

properties:
  version: {enum: [1, "1"]}
  name: {<<: *text, description: "By default the file's name, or for job.yaml its directory's."}
  framework: {anyOf: [{$ref: "#/definitions/framework"}, *parameter], description: Whose ranks and addresses Covey sets up., default: none}
  command: *command
  shell:
    description: The words before a string command. The default stops at the first failure.
    type: array
    minItems: 2
    items: *text
  workdir: {<<: *text, description: "Where commands run, from this file's directory.", default: .}
  image: {<<: *text, description: Used on Kubernetes and under --container.}
  params:
    description: Values for ${{ name }}, which --set overrides.
    type: object
    additionalProperties: {type: [string, number, boolean, "null"]}
  env: *env
  roles: {type: object, additionalProperties: {$ref: "#/definitions/role"}, description: Groups of identical replicas. By default one `worker`.}
  plugins: {type: object, additionalProperties: {type: [object, boolean, "null"]}, description: "Tunes, drops or adds plugins."}
  resumable:
    <<: *flag
    description: >-
      The command picks up from its own checkpoints, so Covey may stop it and start it again.
      True by default for a job with retries or an elastic role.
  retries:
    description: How often the job starts again after a failure.
    anyOf:
      - *allowance
      - type: object
        additionalProperties: false
        properties:
          max: *allowance
          scope: {enum: [job, replica], description: What restarts.}
          onExitCodes: {<<: *exitCodes, description: Codes and ranges that are worth a retry.}
          backoff: {<<: *duration, description: The wait before the second retry. It doubles.}
          infrastructure: {<<: *allowance, description: "Further retries, for replicas that are lost."}
  rules: *rules
  success:
    description: Counts of replicas that succeed, over all roles.
    type: object
    additionalProperties: false
    properties:
      after: *count
      atLeast: *count
      letFinish: {<<: *flag, description: "`finish` roles get as long as they take."}
  timeout: {<<: *duration, description: Running time over all attempts.}
  startTimeout: {<<: *duration, description: How long an attempt may take to start.}
  stallTimeout: {<<: *duration, description: How long the job may show no sign of life.}
  gracePeriod: {<<: *duration, description: The time between SIGTERM and SIGKILL., default: 10s}
  preload: {<<: *texts, description: Python modules to import once and fork from.}
  metrics: {<<: *texts, description: Regular expressions whose named groups are numbers in the job's output.}
  output:
    description: A directory or a claim that all ranks share, as $COVEY_OUTPUT.
    type: [object, string]
    additionalProperties: false
    properties: {path: *text, claim: *text}
  volumes:
    type: array
    items:
      type: object
      required: [mountPath]
      additionalProperties: false
      properties: {mountPath: *text, path: *text, claim: *text, readOnly: *flag}
  code:
    description: A git repository, in place of `workdir`.
    type: object
    required: [git]
    additionalProperties: false
    properties: {git: *text, ref: *text, mountPath: *text}
  target:
    description: Where it runs. A site's options belong in a profile.
    anyOf:
      # The drivers add theirs. YARN is what a converted Submarine job may have.
      - {enum: [yarn]}
      - {type: object, required: [type], properties: {type: {const: yarn}}}
  queue: {<<: *text, description: The server's queue to wait in.}
  priority: {type: [integer, string], description: Higher goes first., default: 0}
  labels: {type: object, additionalProperties: *text, description: To find the job by.}
  sweep:
    description: A job for each combination of values, or a search among them.
    type: object
    required: [params]
    additionalProperties: false
    properties:
      params:
        type: object
        additionalProperties:
          type: [array, string, number, boolean, object]
          items: *text
          minProperties: 1
          maxProperties: 1
          additionalProperties: false
          properties:
            uniform: &range {type: array, minItems: 2, maxItems: 2, items: {type: [number, string]}}
            log: *range
            integer: *range
      method: {enum: [grid, random, optuna], description: "By default a grid, unless there is a range."}
      trials: {<<: *count, description: How many jobs to try.}
      seed: *count
      parallel: {<<: *count, description: How many may run at once.}
      goal:
        description: The metric by which trials are ranked.
        type: object
        minProperties: 1
        maxProperties: 1
        additionalProperties: false
        properties: {minimize: *text, maximize: *text}
      earlyStop:
        description: Stops bad trials by asynchronous successive halving.
        type: object
        required: [minSteps]
        additionalProperties: false
        properties: {minSteps: *count, factor: {<<: *count, default: 3}}
  after: {<<: *texts, description: Jobs or steps that have to succeed first.}
  steps:
    description: Makes the file a pipeline. The fields beside it are defaults for all steps.
    type: object
    additionalProperties: {anyOf: [{$ref: "#"}, {type: "null"}]}
  schedule:
    description: When the server submits it.
    type: [string, object]
    required: [cron]
    additionalProperties: false
    properties:
      cron: {type: string, examples: ["30 2 * * mon-fri", "@daily"]}
      timeZone: {type: string, examples: [Europe/Berlin]}
      overlap: {enum: [skip, allow, replace], default: skip}
      paused: *flag
      catchUp: {<<: *duration, description: A missed run that is later than this is left out.}
  hostname: {<<: *text, description: "A pattern for replicas' host names, with {job}, {role}, {replica} and {namespace}."}
  shipWorkdir: {<<: *flag, description: False says that the code is in the image.}
  template: {<<: *flag, description: Chosen only by name.}
  objects: {type: array, items: {type: object, required: [kind]}, description: "ConfigMaps, Secrets and claims for the job's use."}
  cluster: {type: object, description: What only the system that the job came from acts on.}
