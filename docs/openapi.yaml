openapi: 3.1.0
info:
  title: Covey
  version: "1"
  summary: A job server for distributed training.
  description: Answers may gain keys, and enumerations values. A query parameter that a route does not know, or gets twice, is an error. HEAD works wherever GET does.
  license: {name: Apache 2.0, identifier: Apache-2.0}
security: [{token: []}, {session: []}]

paths:
  /healthz: &health
    get:
      summary: Says `ok`. It needs no token.
      security: []
      responses: {"200": {description: The server is up., content: {text/plain: {}}}}
  /api/v1/healthz: *health
  /metrics: &metrics
    get:
      summary: Metrics for Prometheus.
      responses:
        "200": {description: Prometheus's text format., content: {text/plain: {}}}
        default: &error
          description: |
            400 bad input; 401 no valid token; 403 not the caller's to do; 404 no such thing; 408 too slow;
            409 not in this state; 413 too large; 415 a compressed body; 422 no such queue, or it can never fit; 429 busy, or too many
            connections; 501 built without the dashboard; 503 the store cannot be used; 507 the disk is full.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  /api/v1/metrics: *metrics
  /api/v1/openapi.json:
    get:
      summary: This document.
      responses:
        "200": {description: It., content: {application/json: {schema: {type: object}}}}
        default: *error
  /api/v1/server:
    get:
      summary: The server's settings, and who the caller is.
      responses:
        "200": {description: The server., content: {application/json: {schema: {$ref: "#/components/schemas/Server"}}}}
        default: *error

  /api/v1/jobs:
    post:
      summary: Submits a job, a sweep, a pipeline or a schedule. When it answers, the job is on disk.
      description: The body is a job file in any format that Covey reads, or a Submission. A Submission's scalar keys may also be given in the query.
      parameters: &submit-parameters
        - name: Idempotency-Key
          in: header
          description: For 7 days, the same request with the same key gives the same job.
          schema: {type: string, maxLength: 255}
        - {name: set, in: query, description: NAME=VALUE, schema: &texts {type: array, items: {type: string}}}
        - {name: sweep, in: query, description: "NAME=A,B", schema: *texts}
        - {name: label, in: query, description: NAME=VALUE, schema: *texts}
        - {name: after, in: query, description: A job that has to succeed first., schema: {type: string}}
        - {name: parallel, in: query, schema: {type: integer, minimum: 1}}
        - {name: name, in: query, schema: {type: string}}
        - {name: queue, in: query, schema: {type: string}}
        - {name: priority, in: query, schema: {type: integer}}
        - {name: job, in: query, description: Which of the file's jobs., schema: {type: string}}
        - {name: snapshot, in: query, schema: {type: string}}
        - {name: fileName, in: query, schema: {type: string}}
        - {name: "on", in: query, schema: {enum: [local]}}
      requestBody: &job-file
        required: true
        content:
          "*/*": {schema: {type: string, description: At most 4 MiB.}}
          application/vnd.covey.submission+json: {schema: {$ref: "#/components/schemas/Submission"}}
      responses: &submitted
        "201": {description: Accepted., content: {application/json: {schema: {$ref: "#/components/schemas/Submitted"}}}}
        "200": {description: Accepted before under this key., content: {application/json: {schema: {$ref: "#/components/schemas/Submitted"}}}}
        default: *error
    get:
      summary: Lists jobs, newest first.
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: name, in: query, schema: {type: string}}
        - {name: owner, in: query, schema: {type: string}}
        - {name: queue, in: query, schema: {type: string}}
        - {name: group, in: query, description: A sweep's or a pipeline's id., schema: {type: string}}
        - {name: label, in: query, description: NAME=VALUE, schema: *texts}
        - {name: search, in: query, description: "Words that all have to match: NAME=VALUE a label or a parameter, and any other a part of the name, id, owner, queue or sweep.", schema: {type: string}}
        - {name: metrics, in: query, description: Adds each job's latest `metrics`., schema: {type: boolean}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, description: The page before's `nextCursor`., schema: {type: string}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [jobs, nextCursor]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/JobSummary"}}
                  nextCursor: &text-or-null {type: [string, "null"]}
        default: *error
  /api/v1/plan:
    post:
      summary: Checks a submission and plans its first job, with stand-ins for addresses and paths. It stores nothing.
      description: With `from=JOB` in the query or the Submission, it plans what that job's `rerun` would submit.
      parameters: *submit-parameters
      requestBody: *job-file
      responses:
        "200":
          description: As `covey plan --json`, with the first 64 processes.
          content:
            application/json:
              schema: {type: object, required: [name, framework, worldSize, plugins, roles, processes, jobs, queue, target, params, warnings]}
        default: *error
  /api/v1/jobs/{job}:
    parameters: &job
      - name: job
        in: path
        required: true
        description: An id or a unique prefix of one; or, among the caller's own jobs, a name or `last`. A pipeline or a sweep can be read, cancelled, run again, and removed once its jobs are.
        schema: {type: string}
    get:
      summary: A job's status.
      parameters:
        - &wait
          name: wait
          in: query
          description: Holds the answer for up to this long, like `30s`, until the job has stopped. At most 10 minutes.
          schema: {type: string}
        - {name: sort, in: query, description: Ranks a sweep's trials by the lowest value of this metric., schema: {type: string}}
        - {name: descending, in: query, description: By the highest., schema: {type: boolean}}
      responses: &status
        "200":
          description: The job, or the pipeline or sweep.
          content: {application/json: {schema: {anyOf: [{$ref: "#/components/schemas/JobStatus"}, {$ref: "#/components/schemas/Group"}]}}}
        default: *error
    delete:
      summary: Removes a job that has ended, with its logs.
      parameters:
        - {name: force, in: query, description: Kill it first., schema: {type: boolean}}
        - {name: output, in: query, description: "Also the results of its working directory, and the output if Covey made it.", schema: {type: boolean}}
      responses:
        "200":
          description: Removed.
          content:
            application/json:
              schema: {type: object, required: [id, remark], properties: {id: {type: string}, remark: {type: string}}}
        default: *error
  /api/v1/jobs/{job}/spec:
    parameters: *job
    get:
      summary: The job in Covey's format, without secrets. For its owner.
      responses:
        "200": {description: The spec., content: {application/json: {schema: {type: object, required: [name, roles]}}}}
        default: *error
  /api/v1/jobs/{job}/output:
    parameters: *job
    get:
      summary: The files of the job's output. For its owner.
      parameters: &files-path
        - {name: path, in: query, description: "One file or directory. If there is none, the answer is 404.", schema: {type: string}}
      responses: &files
        "200":
          description: A tar archive. If some files could not be read, a JSON array of remarks follows its end.
          content: {application/x-tar: {schema: {type: string}}}
        default: *error
  /api/v1/jobs/{job}/workdir:
    parameters: *job
    get:
      summary: The files that the job made or changed in its working directory, or 404 if there are none. For its owner.
      parameters: *files-path
      responses: *files
  /api/v1/jobs/{job}/why:
    parameters: *job
    get:
      summary: Why the job waits, or why it failed.
      responses:
        "200": {description: The reason., content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}}
        default: *error
  /api/v1/jobs/{job}/cancel:
    parameters: *job
    post:
      summary: Cancels the job. One that has ended stays as it is.
      parameters: [*wait, {name: force, in: query, description: Skip the grace period., schema: {type: boolean}}]
      responses: *status
  /api/v1/jobs/{job}/suspend:
    parameters: *job
    post: {summary: Stops the job and holds it out of the queue., parameters: [*wait], responses: *status}
  /api/v1/jobs/{job}/resume:
    parameters: *job
    post: {summary: Puts a suspended job back in its queue., responses: *status}
  /api/v1/jobs/{job}/scale:
    parameters: *job
    post:
      summary: Changes the size of a running job's elastic role.
      parameters:
        - {name: replicas, in: query, required: true, schema: {type: integer, minimum: 1}}
        - {name: role, in: query, schema: {type: string}}
      responses: *status
  /api/v1/jobs/{job}/stacks:
    parameters: *job
    post:
      summary: Where a running job's Python processes are. For its owner.
      responses:
        "200":
          description: Processes with equal stacks, the odd ones first.
          content:
            application/json:
              schema:
                type: object
                required: [id, attempt, groups]
                properties:
                  groups: {type: array, items: {type: object, required: [count, who, where, odd, code, frames]}}
        default: *error
  /api/v1/jobs/{job}/rerun:
    parameters: *job
    post:
      summary: Submits the job again, with its code. For its owner. The body is a Submission of what is to differ.
      description: A pipeline goes on from the steps that did not succeed. A job that ran in a directory which has changed since gives 409, unless `currentCode` is set.
      parameters: *submit-parameters
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}}
      responses: *submitted
  /api/v1/jobs/{job}/origin:
    parameters: *job
    get:
      summary: What a client has to know to run the job again with its secrets, or with newer code. For its owner.
      responses:
        "200":
          description: Its paths, and the variables that were kept.
          content: {application/json: {schema: {type: object, required: [directory, environment, snapshotOf, secretFiles, outputs]}}}
        default: *error
  /api/v1/jobs/{job}/metrics:
    parameters: *job
    get:
      summary: Every reading of every process, as `covey metrics` prints them. For its owner.
      parameters: [{name: format, in: query, schema: {enum: [json, csv], default: json}}]
      responses:
        "200":
          description: The readings.
          content:
            text/csv: {}
            application/json:
              schema: {type: array, items: {type: object, required: [time, attempt, role, replica, rank, step, values]}}
        default: *error
  /api/v1/jobs/{job}/curves:
    parameters: *job
    get:
      summary: Each metric by step, from the lowest rank that reports it. For its owner.
      parameters:
        - &points {name: points, in: query, description: "The most in a curve. Its ends, peaks and troughs stay.", schema: {type: integer, minimum: 4, maximum: 100000, default: 1000}}
      responses:
        "200":
          description: The curves.
          content:
            application/json:
              schema: {type: object, required: [curves], properties: {curves: {$ref: "#/components/schemas/Curves"}}}
        default: *error
  /api/v1/jobs/{job}/usage:
    parameters: *job
    get:
      summary: What each replica has used. For its owner.
      description: The curves are `cpu` and `gpu`, in busy CPUs and GPUs, and `memory` and `gpuMemory`, in bytes. Their steps are seconds since 1970.
      parameters:
        - *points
        - {name: skip, in: query, description: Replicas to pass over., schema: {type: integer, minimum: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 16}}
      responses:
        "200":
          description: Some of the replicas.
          content:
            application/json:
              schema:
                type: object
                required: [replicas, total]
                properties:
                  replicas: {type: array, items: {type: object, required: [role, replica, curves], properties: {curves: {$ref: "#/components/schemas/Curves"}}}}
        default: *error
  /api/v1/jobs/{job}/environment:
    parameters: *job
    get:
      summary: The variables that Covey and the spec gave a replica's processes, with secrets masked. For its owner.
      parameters:
        - {name: role, in: query, description: "Default: the first.", schema: {type: string}}
        - {name: replica, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: attempt, in: query, description: "Default: its latest.", schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: Its processes, or none if it has not started.
          content:
            application/json:
              schema:
                type: object
                required: [role, replica, attempt, processes]
                properties:
                  processes: {type: array, items: {type: object, required: [process, rank, workdir, env]}}
        default: *error
  /api/v1/jobs/{job}/logs:
    parameters: *job
    get:
      summary: The job's output, as whole lines. For its owner.
      parameters:
        - {name: offset, in: query, description: From an earlier answer. It does not count bytes of output., schema: {type: integer, minimum: 0}}
        - {name: tail, in: query, description: Only the last lines., schema: {type: integer, minimum: 0}}
        - {name: follow, in: query, description: Keep sending until the job ends., schema: {type: boolean}}
        - {name: role, in: query, schema: {type: string}}
        - {name: replica, in: query, schema: {type: integer, minimum: 0}}
        - {name: rank, in: query, schema: {type: integer, minimum: 0}}
        - {name: attempt, in: query, schema: {type: integer, minimum: 1}}
        - name: format
          in: query
          description: |
            `json` is one object a line: those of `covey logs --json`, and now and then
            `{"type": "offset", "offset": N, "ended": false}`, from where a later request can carry on.
            `frames` is for Covey's own command line.
          schema: {enum: [text, json, frames], default: text}
      responses:
        "200":
          description: The logs.
          headers:
            Covey-Next-Offset: {description: "Without `follow`: the offset for the next request.", schema: {type: integer}}
          content: {text/plain: {}, application/x-ndjson: {}, application/octet-stream: {}}
        default: *error
  /api/v1/events:
    get:
      summary: Server-sent events for each change of a submitted job's state.
      description: |
        A `job` event has `id`, `name`, `state` (or `Removed`), `attempt`, `queue`, `owner` and `time`.
        A `reset` event says that some were missed, after a restart of the server or 10,000 events: list the jobs again.
      parameters:
        - {name: Last-Event-ID, in: header, schema: {type: string}}
        - {name: after, in: query, description: The same as Last-Event-ID., schema: {type: string}}
        - {name: job, in: query, description: Only this job's., schema: {type: string}}
      responses:
        "200": {description: The stream., content: {text/event-stream: {}}}
        default: *error

  /api/v1/snapshots/{digest}:
    parameters: [{name: digest, in: path, required: true, description: The archive's SHA-256., schema: {type: string, pattern: "^[0-9a-f]{64}$"}}]
    get:
      summary: Whether the caller has uploaded this snapshot.
      responses:
        "200": &snapshot
          description: It is there, and stays for a day at least.
          content: {application/json: {schema: {type: object, required: [digest]}}}
        default: *error
    put:
      summary: Uploads a workdir as a tar archive of files, directories and symbolic links, plain or gzipped.
      requestBody: {required: true, content: {application/x-tar: {}}}
      responses: {"201": *snapshot, default: *error}

  /api/v1/queues:
    get:
      summary: Lists the queues.
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema: {type: object, required: [queues], properties: {queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}}}
        default: *error
    post:
      summary: Creates a queue. For admins.
      requestBody: &queue-change {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}}
      responses:
        "201": &queue {description: The queue., content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}}
        default: *error
  /api/v1/queues/{name}:
    parameters: &name [{name: name, in: path, required: true, schema: {type: string}}]
    get: {summary: A queue., responses: {"200": *queue, default: *error}}
    patch: {summary: "Changes, closes or opens a queue. For admins.", requestBody: *queue-change, responses: {"200": *queue, default: *error}}
    delete:
      summary: Deletes a queue whose jobs have all ended. For admins.
      responses:
        "200": {description: Deleted., content: {application/json: {schema: {type: object, required: [name]}}}}
        default: *error
  /api/v1/queues/{name}/history:
    parameters: *name
    get:
      summary: The queue's use and share, as fractions of the machine, for up to a day and since the server started.
      parameters: [{name: span, in: query, schema: {type: string, default: 1h}}]
      responses:
        "200":
          description: Each point holds until the next. On a cluster, `use` and `share` are null.
          content:
            application/json:
              schema:
                type: object
                required: [points, until]
                properties:
                  points: {type: array, items: {type: object, required: [time, use, share, running, waiting]}}
        default: *error
  /api/v1/queues/{name}/waiting:
    parameters: *name
    get:
      summary: The ten oldest jobs that wait in the queue, each with the `waiting` of its `why`.
      responses:
        "200":
          description: The jobs.
          content:
            application/json:
              schema:
                type: object
                required: [jobs, total]
                properties:
                  jobs: {type: array, items: {allOf: [{$ref: "#/components/schemas/JobSummary"}], required: [waiting]}}
        default: *error

  /api/v1/pools:
    get:
      summary: The actor pools that the server's user has on its machine. For admins.
      responses:
        "200":
          description: Each has the `status` of `covey pool status --json`, or an `error`.
          content:
            application/json:
              schema: {type: object, required: [pools], properties: {pools: {type: array, items: {type: object, required: [address, status, error]}}}}
        default: *error
  /api/v1/pools/{address}/logs:
    parameters: [{name: address, in: path, required: true, schema: {type: string}}]
    get:
      summary: What an actor has printed. For admins.
      parameters:
        - {name: actor, in: query, required: true, description: Its id or name., schema: {type: string}}
        - {name: tail, in: query, schema: {type: integer, minimum: 1}}
      responses: {"200": {description: The log., content: {text/plain: {}}}, default: *error}

  /api/v1/links:
    post:
      summary: Makes a link that signs one browser in as the caller. It takes a token, and not a session.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                address: {type: string, description: "Required over TCP: the server's, as the browser will reach it."}
                port: {type: integer, description: "Over the Unix socket: the port to open on 127.0.0.1."}
                directory: {type: string, description: With `environment`; what the page's Submit form starts with.}
                environment: {type: object}
      responses:
        "201": {description: The link., content: {application/json: {schema: {type: object, required: [url, expiresInSeconds]}}}}
        default: *error
  /api/v1/session:
    post:
      summary: Spends a link, and sets the session's cookie. It needs no token.
      security: []
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [code]}}}}
      responses:
        "201": {description: The key for Covey-Session-Key., content: {application/json: {schema: {type: object, required: [key]}}}}
        default: *error
    get:
      summary: The caller's session.
      responses:
        "200": {description: It., content: {application/json: {schema: {type: object, required: [expiresAt, defaults]}}}}
        default: *error
    delete:
      summary: Signs out.
      responses: {"200": {description: Ended., content: {application/json: {schema: {type: object}}}}, default: *error}

  /api/v1/schedules:
    get:
      summary: Lists the schedules. Submitting a job that has a `schedule` makes one.
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema: {type: object, required: [schedules], properties: {schedules: {type: array, items: {$ref: "#/components/schemas/Schedule"}}}}
        default: *error
  /api/v1/schedules/{name}:
    parameters: &schedule
      - {name: name, in: path, required: true, description: "An id, or the name of one of the caller's own.", schema: {type: string}}
    delete:
      summary: Deletes a schedule, and leaves its runs alone.
      responses: &one-schedule
        "200": {description: The schedule., content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}}
        default: *error
  /api/v1/schedules/{name}/pause:
    parameters: *schedule
    post: {summary: Submits no more runs until it is resumed., responses: *one-schedule}
  /api/v1/schedules/{name}/resume:
    parameters: *schedule
    post: {summary: Goes on with its next time., responses: *one-schedule}

  /api/v1/templates:
    get:
      summary: Lists the templates, without their text.
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema: {type: object, required: [templates], properties: {templates: {type: array, items: {$ref: "#/components/schemas/Template"}}}}
        default: *error
  /api/v1/templates/{name}:
    parameters: *name
    get:
      summary: A template.
      responses: &template
        "200": {description: The template., content: {application/json: {schema: {$ref: "#/components/schemas/Template"}}}}
        default: *error
    put:
      summary: Stores a job file as a template. Every user can read it, and its owner replace it.
      requestBody: {required: true, content: {"*/*": {schema: {type: string}}}}
      responses: *template
    delete: {summary: Deletes a template. For its owner., responses: *template}
  /api/v1/templates/{name}/jobs:
    parameters: *name
    post:
      summary: Submits a template. The body is a Submission without `spec`.
      parameters: *submit-parameters
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}}
      responses: *submitted

  /submarine/api/v1/jobs/ping: &ping
    get:
      summary: "Submarine: says `Pong`."
      responses: &envelope
        default: {description: Submarine's envelope., content: {application/json: {schema: {$ref: "#/components/schemas/SubmarineEnvelope"}}}}
  /submarine/api/v1/jobs: &experiments
    get:
      summary: "Submarine: the caller's newest 1,000 that came through these routes. The experiment routes leave out generic jobs."
      parameters: &by-status [{name: status, in: query, schema: {type: string}}]
      responses: *envelope
    post:
      summary: "Submarine: submits a job spec or an experiment."
      requestBody: &document {required: true, content: {application/json: {}, application/yaml: {}}}
      responses: *envelope
  /submarine/api/v1/jobs/{id}:
    parameters: &id [{name: id, in: path, required: true, schema: {type: string}}]
    get: &get-one {summary: "Submarine: reads one.", responses: *envelope}
    patch: &replace-job {summary: "Submarine: runs the spec in the old job's place, under the same id.", requestBody: *document, responses: *envelope}
    delete: &delete-one {summary: "Submarine: removes one.", responses: *envelope}
  /submarine/api/v1/jobs/logs: &pods
    get: {summary: "Submarine: the names of each job's replicas.", parameters: *by-status, responses: *envelope}
  /submarine/api/v1/jobs/logs/{id}: &pod-logs
    parameters: *id
    get: {summary: "Submarine: each replica's last 200,000 lines, and 16 MiB in all.", responses: *envelope}
  /api/v1/experiment/ping: *ping
  /api/v1/experiment: *experiments
  /api/v1/experiment/{id}: &experiment
    parameters: *id
    get: *get-one
    patch: *replace-job
    delete: *delete-one
    post: {summary: "Submarine: runs the template of this name with `params`.", requestBody: *document, responses: *envelope}
  /api/v1/experiment/logs: *pods
  /api/v1/experiment/logs/{id}: *pod-logs
  /api/v1/experiment/artifacts/{id}: &artifacts
    parameters: *id
    get: {summary: "Submarine: the names in the experiment's output directory.", responses: *envelope}
  /api/v1/experiment/tensorboard: &absent
    get: {summary: "Submarine: says that this service is not `available`.", responses: *envelope}
  /api/v1/experiment/mlflow: *absent
  /api/v1/template: &shelf
    get: {summary: "Submarine: lists them.", responses: *envelope}
    post: {summary: "Submarine: stores one.", requestBody: *document, responses: *envelope}
  /api/v1/template/{name}: &stored
    parameters: *name
    get: *get-one
    patch: {summary: "Submarine: replaces one.", requestBody: *document, responses: *envelope}
    delete: *delete-one
  /api/v1/environment: *shelf
  /api/v1/environment/{name}: *stored
  /submarine/api/v1/experiment/ping: *ping
  /submarine/api/v1/experiment: *experiments
  /submarine/api/v1/experiment/{id}: *experiment
  /submarine/api/v1/experiment/logs: *pods
  /submarine/api/v1/experiment/logs/{id}: *pod-logs
  /submarine/api/v1/experiment/artifacts/{id}: *artifacts
  /submarine/api/v1/experiment/tensorboard: *absent
  /submarine/api/v1/experiment/mlflow: *absent
  /submarine/api/v1/template: *shelf
  /submarine/api/v1/template/{name}: *stored
  /submarine/api/v1/environment: *shelf
  /submarine/api/v1/environment/{name}: *stored

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    session: {type: apiKey, in: header, name: Covey-Session-Key, description: Together with the session's cookie.}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        problems: &problems
          type: array
          items:
            type: object
            required: [severity, file, line, column, field, message, hint]
            properties:
              severity: {enum: [error, warning, note]}
              file: *text-or-null
              line: {type: [integer, "null"], description: From 1.}
              column: {type: [integer, "null"]}
              field: {type: string}
              message: {type: string}
              hint: {type: string}
    State: {enum: [Queued, Starting, Running, Restarting, Suspended, Succeeded, Failed, Cancelled]}
    Amount:
      type: object
      description: Null is no limit.
      required: [cpu, memory, gpu]
      properties:
        cpu: {type: [number, "null"]}
        memory: {type: [integer, "null"], description: Bytes.}
        gpu: &integer-or-null {type: [integer, "null"]}
    Submission:
      type: object
      additionalProperties: false
      description: At most 64 MiB and 5,000 keys.
      properties:
        spec: {type: string, description: The text of a job file.}
        specs: {<<: *texts, description: In place of `spec`; the jobs of one sweep.}
        fileName: {type: string, description: "For errors, the job's name if it has none, and where the spec stands among `files`."}
        files: {type: object, additionalProperties: {type: string}, description: "By path: what Jsonnet imports, and the contents of `fromFile` secrets."}
        job: {type: string}
        runtimes: {<<: *texts, description: Texts with Kubeflow Trainer runtimes.}
        ksonnetEnvironment: {type: string}
        set: {type: object}
        sweep: {type: object, additionalProperties: {type: array}}
        parallel: {type: integer, minimum: 1}
        name: {type: string}
        queue: {type: string}
        priority: {type: integer}
        labels: &text-map {type: object, additionalProperties: {type: string}}
        "on": {$ref: "#/components/schemas/Target", description: Overrides the spec's target.}
        noGpu: {type: boolean}
        environment: {<<: *text-map, description: "What the job inherits, and where `fromEnv` secrets are found."}
        snapshot: {type: string, description: "The digest of an upload, in which relative workdirs start."}
        directory: {type: string, description: "Where relative paths start; without a snapshot, workdirs too. Default: the user's home, and an empty workdir."}
        file: {type: string, description: The path that `status` shows.}
        output: {type: string, description: "An absolute path, or on Kubernetes `claim:NAME`."}
        workdirFrom: {type: string, description: "A job of yours. This one starts with what that made or changed in its working directory."}
        volumes: {<<: *text-map, description: "Absolute paths, by the name of a claim or volume."}
        container: {type: boolean}
        leftOut: {type: array, items: {type: string}, description: "Paths that the snapshot lacks, with a slash after a directory. `why` names one that a failed job missed."}
        mountWorkdir: {type: boolean, description: "As --workdir does for a manifest: the workdir takes the place of the image's."}
        command: {type: string, description: In place of an image's entry point.}
        carryOn: {type: string, description: "A shell line that submits this again with `--output {id}`. It is only shown, in `advice`."}
        after: {<<: *texts, description: "Jobs, sweeps or pipelines of yours that have to succeed first."}
        seed: {type: integer, description: For searches that state none.}
        patches: {<<: *texts, description: "JSON merge patches of the job as `covey convert` writes it: one for a search, or one for each step in the order of `covey plan --json`."}
        git: {type: object, required: [commit], properties: {commit: {type: string}, dirty: {type: boolean}}, description: For `provenance`.}
        allGpus: {type: boolean, description: "A job that asks for no GPU sees all, as under `covey run`. For admins."}
        currentCode: {type: boolean, description: "For `rerun`: take the directory, or the git `ref`, as it is now."}
    JobSummary:
      type: object
      required: [id, name, state, attempt, reason, cause, framework, target, createdAt, startedAt, endedAt,
                 elapsedSeconds, output, labels, params, queue, priority, owner, group, preemptions]
      properties:
        id: {type: string}
        name: {type: string}
        state: {$ref: "#/components/schemas/State"}
        attempt: {type: integer}
        reason: {type: string}
        cause: *text-or-null
        framework: {type: string}
        target: {type: string}
        createdAt: {type: string, format: date-time}
        startedAt: *text-or-null
        endedAt: *text-or-null
        elapsedSeconds: {type: number, description: Without time in a queue.}
        output: {type: string}
        labels: *text-map
        params: *text-map
        queue: {<<: *text-or-null, description: "Null for a job of `covey run`, as is `owner`."}
        priority: {type: integer}
        owner: *text-or-null
        group: {<<: *text-or-null, description: Its sweep or pipeline.}
        preemptions: {type: integer}
        metrics:
          type: object
          description: The latest of each, in a status and where a list is asked for them. Empty for anybody but the owner and admins.
          additionalProperties:
            type: object
            required: [value, step, time]
            properties: {value: &measure {oneOf: [{type: number}, {enum: [NaN, Infinity, -Infinity]}]}}
    Curves:
      type: object
      additionalProperties:
        type: object
        required: [count, steps, values]
        properties:
          count: {type: integer, description: Before thinning.}
          steps: {type: array, items: {type: integer}}
          values: {type: array, items: *measure}
    Submitted:
      allOf: [{$ref: "#/components/schemas/JobSummary"}]
      description: The job, the first job of a grid with no goal, a Group or a Schedule.
      required: [ids, warnings]
      properties: {ids: *texts, warnings: *problems}
    Failure:
      type: object
      required: [cause, role, replica, rank, exitCode, signal, lines]
      properties:
        cause: *text-or-null
        role: *text-or-null
        replica: *integer-or-null
        rank: *integer-or-null
        exitCode: *integer-or-null
        signal: *text-or-null
        lines: {<<: *texts, description: Empty for anybody but the owner and admins.}
        detail: *text-or-null
        unclear: {type: boolean}
        underLauncher: {type: boolean}
        linesAreStacks: {type: boolean}
        advice: *text-or-null
        peers: {type: array, items: {type: object, required: [symptom, count, who]}}
    JobStatus:
      allOf: [{$ref: "#/components/schemas/JobSummary"}]
      required: [host, file, ranks, logs, replicas, failure, failures]
      properties:
        host: {type: string}
        file: *text-or-null
        ranks: {type: integer}
        logs: {type: string}
        workdir: {type: [object, "null"], required: [path, files, bytes, names], description: "What the job made or changed in a working directory of Covey's, with the first 20 names."}
        workdirFrom: *text-or-null
        replicas: {type: array, items: {type: object, required: [role, replica, state, attempt, host, pids, ranks]}}
        failure: {oneOf: [{$ref: "#/components/schemas/Failure"}, {type: "null"}]}
        advice: {<<: *text-or-null, description: What to do about its end.}
        resumable: {type: boolean}
        failures: {type: array, items: {$ref: "#/components/schemas/Failure"}}
        attempts: {type: array, items: {type: object, required: [attempt, replicas, startedAt, endedAt, cause, reason]}}
        lostSeconds: {type: number}
        lostShare: {type: number}
        logGap: {type: [object, "null"], required: [bytes, from, until], description: Output that was not kept for lack of room.}
        metricGap: {type: [object, "null"], required: [from, until], description: When reports may be missing for the same reason.}
        elastic: {type: [object, "null"], required: [role, min, max, wanted, replicas]}
        directory: {type: string, description: Where its relative paths start.}
        stepName: *text-or-null
        provenance: {type: [object, "null"], required: [command, gitCommit, gitDirty, python, packages]}
    Group:
      allOf: [{$ref: "#/components/schemas/JobSummary"}]
      required: [kind]
      properties:
        kind: {enum: [pipeline, sweep]}
        steps: {type: array, items: {type: object, required: [name, id, state, after, reused]}}
        trials:
          type: array
          description: Best first. Empty for anybody but the owner and admins.
          items: {type: object, required: [id, state, cause, params, value, valueStep, step, diverged]}
        best: {type: [object, "null"], required: [id, params, value]}
        goal: {type: [object, "null"]}
        method: {enum: [grid, random, optuna]}
        planned: {type: integer}
        seed: *integer-or-null
    Schedule:
      type: object
      required: [id, name, owner, queue, createdAt, cron, timeZone, overlap, paused, nextRunAt, lastRun, active]
      properties:
        nextRunAt: *text-or-null
        lastRun: {type: [object, "null"], required: [id, scheduledFor, outcome, problem]}
        active: {<<: *texts, description: Its runs that have not ended.}
    Why:
      allOf: [{$ref: "#/components/schemas/Failure"}]
      required: [id, name, state, reason, waiting]
      properties:
        reason: {type: string}
        waiting:
          type: [object, "null"]
          required: [obstacle, message, queue, needs, free, short, aheadCount, ahead, reservedFor]
          properties:
            obstacle: {enum: [none, resources, behind, reservation, ceiling, sweep, preempting, never-fits, disk]}
            message: {type: string}
            queue: {type: string}
            needs: &amount {$ref: "#/components/schemas/Amount"}
            free: *amount
            usesThisMachine: {type: boolean, description: "If not, `free` says nothing of the cluster."}
            short: *amount
            aheadCount: {type: integer}
            ahead: {type: array, description: The first few., items: {type: object, required: &mention [id, name, queue, owner, priority]}}
            reservedFor: {type: [object, "null"], required: *mention}
    QueueChange:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        state: {enum: [open, closed]}
        target: {$ref: "#/components/schemas/Target"}
        weight: {type: number}
        guarantee: &stated-amount {type: [object, string], description: "Like `{\"gpu\": 2}` or `cpu=8,memory=32Gi`. It replaces the whole."}
        ceiling: *stated-amount
        timeSlicing: {type: boolean}
        priorityScope: {enum: [owner, all], description: Whose jobs a priority counts against.}
    Queue:
      type: object
      required: [name, state, target, weight, guarantee, ceiling, timeSlicing, priorityScope, capacity, used, running, waiting]
      properties:
        name: {type: string}
        state: {enum: [open, closed]}
        target: {type: string}
        weight: {type: number}
        guarantee: *amount
        ceiling: *amount
        timeSlicing: {type: boolean}
        priorityScope: {enum: [owner, all]}
        capacity: {<<: *amount, description: "The target's, cut to the ceiling."}
        used: *amount
        running: {type: integer}
        waiting: {type: integer}
    Template:
      type: object
      required: [name, owner, updatedAt, parameters]
      properties:
        text: {type: string}
        parameters: {type: array, items: {type: object, required: [name, default, description]}}
    Server:
      type: object
      required: [version, host, pid, startedAt, addresses, policy, capacity, used, enforces, retentionSeconds,
                 snapshotLimit, diskIsFull, user, admin]
      properties:
        capacity: *amount
        used: *amount
        addresses: *texts
        policy: {enum: [fair, fifo]}
        targets: {<<: *texts, description: The first is the default.}
        queueTargets: {<<: *text-map, description: The target of each queue that is not local.}
    Target: {type: string, description: A server fills in the names of its targets.}
    SubmarineEnvelope:
      type: object
      required: [status, code, success, message, result, attributes]
      properties:
        status: {type: string}
        code: {type: integer}
        success: {enum: [true, null]}
        message: *text-or-null
