openapi: 3.1.0
info:
  title: kvd
  version: "1"
  description: >-
    A replicated key/value store that speaks Riak KV's HTTP API. Any node answers any request, and every GET also
    answers HEAD. In a path "+" is a space, "%2B" a plus and "%2F" a slash. docs/api.md has the details and limits.
servers:
  - url: http://127.0.0.1:8098
# A node without credentials demands no token.
security: [{bearer: []}, {basic: []}]

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "A token's secret. docs/security.md says which right each route needs."}
    basic: {type: http, scheme: basic, description: "Any user name, and a token's secret as the password"}

  parameters:
    type: &type {name: type, in: path, required: true, description: A bucket type, schema: &string {type: string}}
    bucket: &bucket {name: bucket, in: path, required: true, schema: *string}
    key: &key {name: key, in: path, required: true, schema: *string}
    index: &index {name: index, in: path, required: true, description: "NAME_bin, NAME_int, $key or $bucket", schema: *string}
    term: &term {name: term, in: path, required: true, schema: *string}
    low: &low {name: low, in: path, required: true, description: Included, schema: *string}
    high: &high {name: high, in: path, required: true, description: Included, schema: *string}
    name: &name {name: name, in: path, required: true, schema: *string}

    r: &r {name: r, in: query, description: Nodes that must answer a read, schema: &quorum {$ref: "#/components/schemas/Quorum"}}
    w: &w {name: w, in: query, description: Nodes that must store a write, schema: *quorum}
    pr: &pr {name: pr, in: query, description: Owners that must answer a read, schema: *quorum}
    pw: &pw {name: pw, in: query, description: Owners that must store a write, schema: *quorum}
    rw: &rw {name: rw, in: query, description: The default of r and w in a delete, schema: *quorum}
    dw: &dw {name: dw, in: query, description: Raises w, schema: *quorum}
    node_confirms: &node_confirms {name: node_confirms, in: query, description: Raises w, schema: *quorum}
    notfound_ok: &notfound_ok {name: notfound_ok, in: query, description: "False: ask more nodes before a 404", schema: &boolean {type: boolean}}
    sloppy_quorum: &sloppy_quorum {name: sloppy_quorum, in: query, description: "True: fallbacks may count toward r and w", schema: *boolean}
    basic_quorum: &basic_quorum {name: basic_quorum, in: query, description: "True: but only a majority", schema: *boolean}
    timeout: &timeout
      {name: timeout, in: query, description: "Milliseconds; in a query, for each step", schema: {type: integer, minimum: 0, maximum: 60000}}
    returnbody: &returnbody {name: returnbody, in: query, description: Answer with a read of the key, schema: *boolean}
    returnvalue: &returnvalue {name: returnvalue, in: query, description: Answer with the counter's total, schema: *boolean}
    include_context: &include_context {name: include_context, in: query, description: "False: leave out the context", schema: *boolean}
    vtag: &vtag {name: vtag, in: query, description: Selects one sibling, schema: *string}

    buckets: &buckets {name: buckets, in: query, required: true, schema: &mode {type: string, enum: ["true", stream]}}
    keys: &keys {name: keys, in: query, description: Without it no keys are listed, schema: *mode}
    props: &props {name: props, in: query, description: "False: only the keys", schema: *boolean}
    prefix: &prefix {name: prefix, in: query, description: Only the keys that start with it, schema: *string}
    max_results: &max_results {name: max_results, in: query, description: The size of a page, schema: {type: integer, minimum: 1}}
    order: &order {name: order, in: query, schema: {type: string, enum: [asc, desc], default: asc}}
    from: &from {name: from, in: query, description: The lowest term; empty for no bound, schema: *string}
    to: &to {name: to, in: query, description: The highest term; empty for no bound, schema: *string}
    continuation: &continuation {name: continuation, in: query, description: From the page before, schema: *string}
    binary: &binary {name: binary, in: query, description: Allows names and terms that are not UTF-8, schema: *boolean}
    stream: &stream {name: stream, in: query, description: Answer as multipart/mixed, schema: *boolean}
    return_terms: &return_terms {name: return_terms, in: query, description: For a range of _bin or _int, schema: *boolean}
    term_regex: &term_regex {name: term_regex, in: query, description: An unanchored RE2 filter, schema: *string}

    context: &context {name: X-Riak-Vclock, in: header, description: "From a read: what this write replaces", schema: *string}
    idempotency: &idempotency {name: Idempotency-Key, in: header, description: Makes a retry safe, schema: *string}
    ttl: &ttl {name: X-Kvd-TTL, in: header, schema: {$ref: "#/components/schemas/TTL"}}
    ttlParameter: &ttlParameter {name: ttl, in: query, description: The same as X-Kvd-TTL, schema: {$ref: "#/components/schemas/TTL"}}
    match: &match {name: If-Match, in: header, description: Atomic with a write, schema: *string}
    noneMatch: &noneMatch {name: If-None-Match, in: header, description: Atomic with a write, schema: *string}
    unmodified: &unmodified {name: If-Unmodified-Since, in: header, description: Atomic with a write, schema: *string}
    unchanged: &unchanged {name: X-Riak-If-Not-Modified, in: header, description: A context; 409 unless it is current, schema: *string}
    modified: &modified {name: If-Modified-Since, in: header, schema: *string}
    range: &range {name: Range, in: header, schema: *string}

  requestBodies:
    Value: &valueBody
      description: Stored with its Content-Type, Content-Encoding, Link, X-Riak-Meta-* and X-Riak-Index-* headers
      content: {"*/*": {}}

  responses:
    Failure: &failure
      description: A sentence that names the cause
      headers:
        X-Kvd-Outcome: {description: On all but GET and HEAD, schema: &outcome {type: string, enum: [not-applied, unknown]}}
      content: {text/plain: {schema: *string}}
    Value: &value
      description: The value, with the headers that it was stored with
      headers:
        X-Riak-Vclock: {schema: *string}
        ETag: {schema: *string}
        X-Kvd-Expires: {schema: &time {type: string, format: date-time}}
      content: {"*/*": {}}
    Siblings: &siblings
      description: Several values, as a list of vtags or whole
      headers: {X-Riak-Vclock: {schema: *string}}
      content: {text/plain: {}, multipart/mixed: {}}
    Done: &done {description: Done}
    Written: &written
      description: Done. The headers come only if the write had a condition.
      headers:
        X-Kvd-Fence: {schema: &fence {type: string, pattern: "^[0-9]+$", description: Grows with each conditional write to the key}}
        ETag: {description: Of the value that a put stored, schema: *string}
    Listing: &listing
      description: The results. A streamed listing is a series of such objects, and a streamed index query has one in each part.
      content: {application/json: {schema: {$ref: "#/components/schemas/Listing"}}, multipart/mixed: {}}

  schemas:
    Bytes:
      description: A string if the bytes are UTF-8
      oneOf:
        - *string
        - {type: object, required: [base64], properties: {base64: {type: string, contentEncoding: base64}}}
    Quorum:
      oneOf: [{type: integer, minimum: 0}, {type: string, pattern: "^(one|quorum|all|default|[0-9]+)$"}]
    TTL:
      description: Seconds until the value expires
      oneOf: [{type: integer, minimum: 1}, {const: never}]
    Content:
      type: object
      properties:
        value: &bytes {$ref: "#/components/schemas/Bytes"}
        media_type: *bytes
        charset: *string
        encoding: *bytes
        meta: {type: object, additionalProperties: *bytes}
        indexes: {type: object, additionalProperties: &bytesList {type: array, items: *bytes}}
        links: {type: array, items: {$ref: "#/components/schemas/Link"}}
        expires: *time
        exact: {$ref: "#/components/schemas/Exact"}
    Exact:
      description: The type and metadata as they were written over Protocol Buffers, if the other fields differ from that
      type: object
      properties:
        content_type: *bytes
        charset: *bytes
        meta: {type: array, items: {$ref: "#/components/schemas/Pair"}}
    Pair:
      type: object
      required: [name, value]
      properties: {name: *bytes, value: *bytes}
    Link:
      type: object
      required: [bucket, key, tag]
      properties: {bucket: *bytes, key: *bytes, tag: *bytes}
    Batch:
      type: object
      required: [ops]
      properties: {ops: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Op"}}}
    Op:
      type: object
      required: [op, bucket, key]
      properties:
        op: {type: string, enum: [get, put, delete, fetch, update]}
        type: *bytes
        bucket: *bytes
        key: *bytes
        content: &content {$ref: "#/components/schemas/Content"}
        range: {$ref: "#/components/schemas/Range"}
        update: &operation {$ref: "#/components/schemas/Operation"}
        ttl: {$ref: "#/components/schemas/TTL"}
        context: *string
        idempotency_key: *bytes
        if_match: {type: string, description: "Only if the key has a value with this ETag, or with any if it is *"}
        if_absent: {type: boolean, description: Only if the key has no value}
        large_metadata: {type: boolean}
        r: *quorum
        w: *quorum
        pr: *quorum
        pw: *quorum
        sloppy_quorum: *boolean
    Range:
      description: The part of each value that a get returns
      type: object
      properties:
        offset: {type: integer, description: A negative one counts from the end}
        length: {type: integer, minimum: 0, description: By default all the rest}
    BatchResults:
      type: object
      properties: {results: {type: array, items: {$ref: "#/components/schemas/Result"}}}
    Result:
      type: object
      required: [status]
      properties:
        status: &integer {type: integer}
        error: *string
        outcome: *outcome
        deferred: {type: boolean, description: Not run for want of room or time; send it again}
        data: &data {$ref: "#/components/schemas/Data"}
        siblings: {type: array, items: {$ref: "#/components/schemas/Sibling"}}
        context: *string
        etag: {type: string, description: "Of the values that a get found, or of the one that a conditional put stored"}
        fence: *fence
        request: *string
        chain: {type: array, items: *string}
        sloppy: *boolean
    Sibling:
      type: object
      properties: {content: *content, vtag: *string, modified: *time, size: {type: integer}, whole_size: {type: integer}}
    Field:
      type: object
      required: [datatype, name]
      properties: {datatype: &datatype {type: string, enum: [counter, set, gset, hll, map, register, flag]}, name: *bytes}
    Operation:
      type: object
      required: [datatype]
      properties:
        datatype: *datatype
        name: *bytes
        increment: *integer
        add: *bytesList
        remove: *bytesList
        remove_fields: {type: array, items: {$ref: "#/components/schemas/Field"}}
        fields: {type: array, items: *operation}
        register: *bytes
        flag: *boolean
    Data:
      type: object
      required: [datatype]
      properties:
        datatype: *datatype
        name: *bytes
        counter: *integer
        members: *bytesList
        fields: {type: array, items: *data}
        estimate: *integer
        register: *bytes
        flag: *boolean
        expires: *time
    Listing:
      type: object
      properties:
        buckets: *bytesList
        keys: *bytesList
        results:
          type: array
          description: A Match with binary=true, and otherwise an object from the term to the key
          items: {anyOf: [{$ref: "#/components/schemas/Match"}, {type: object, additionalProperties: *string}]}
        continuation: *string
        error: {type: string, description: Ends a stream that failed}
    Match:
      type: object
      required: [term, key]
      properties: {term: *bytes, key: *bytes}
    Changes:
      type: object
      required: [cursor, caught_up]
      properties:
        cursor: {type: string, description: Covers these changes and all before them}
        caught_up: {type: boolean, description: Nothing more was waiting}
        as_of: {type: string, format: date-time, description: The reader now has every change that was acknowledged before this}
        changes: {type: array, items: {$ref: "#/components/schemas/Event"}}
    Event:
      description: The present state of a key that has changed
      type: object
      required: [key]
      properties:
        key: *bytes
        deleted: {type: boolean, description: "It has no value, as it was deleted or has expired"}
        context: *string
        etag: *string
        siblings: {type: array, items: {$ref: "#/components/schemas/Sibling"}}
        data: *data
    StreamError:
      type: object
      required: [status, error]
      properties: {status: *integer, error: *string}
    Props:
      type: object
      required: [props]
      properties: {props: &object {type: object}}
    StoredProps:
      type: object
      properties: {scopes: {type: array, items: {$ref: "#/components/schemas/Scope"}}}
    Scope:
      type: object
      properties: {type: *bytes, bucket: *bytes, props: *object}
    Change:
      type: object
      properties: {peer: *string, name: *string, replicas: *integer, dry_run: *boolean, force: *boolean}
    Token:
      type: object
      required: [name]
      properties: {name: *string, grants: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Grant"}}}
    Grant:
      type: object
      description: A right on a bucket; without the bucket on a whole type; without the type on everything
      required: [right]
      properties: {right: {type: string, enum: [read, write, admin]}, type: *string, bucket: *string}
    Tokens:
      type: object
      properties:
        tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
        old_secrets: {type: array, items: {$ref: "#/components/schemas/OldSecret"}}
    OldSecret:
      type: object
      properties: {name: *string, expires: *string}
    Rotation:
      type: object
      properties: {secret: *string, old_secret_expires: *string, warning: *string}
    NewToken:
      type: object
      properties: {secret: *string}

paths:
  /buckets/{bucket}/keys/{key}: &objects
    parameters: [*bucket, *key]
    get: &get
      summary: Read a key
      parameters: [*r, *pr, *sloppy_quorum, *notfound_ok, *basic_quorum, *timeout, *vtag, *match, *noneMatch, *modified, *unmodified, *range]
      responses: {"200": *value, "206": *value, "300": *siblings, "304": {description: Not modified}, default: *failure}
    put: &put
      summary: Store a value
      parameters:
        [*w, *pw, *sloppy_quorum, *dw, *node_confirms, *r, *pr, *timeout, *returnbody, *context, *idempotency, *ttl, *ttlParameter, *match, *noneMatch, *unmodified, *unchanged]
      requestBody: *valueBody
      responses: {"200": *value, "204": *written, "300": *siblings, default: *failure}
    post: *put
    delete: &delete
      summary: Delete what the context covers, or without one what a read finds
      parameters: [*rw, *r, *w, *pr, *pw, *sloppy_quorum, *dw, *node_confirms, *timeout, *context, *idempotency, *match, *noneMatch, *unmodified, *unchanged]
      responses: {"204": *written, default: *failure}
  /types/{type}/buckets/{bucket}/keys/{key}: {get: *get, put: *put, post: *put, delete: *delete, parameters: [*type, *bucket, *key]}
  /riak/{bucket}/{key}: *objects

  /buckets/{bucket}/keys/{key}/preflist:
    parameters: [*bucket, *key]
    get: &preflist
      summary: Name the key's owners that seem up, and the fallbacks for the others
      responses: {"200": {description: A partition and a node for each copy, content: {application/json: {schema: *object}}}, default: *failure}
  /types/{type}/buckets/{bucket}/keys/{key}/preflist: {get: *preflist, parameters: [*type, *bucket, *key]}

  /buckets/{bucket}/keys:
    parameters: [*bucket]
    get: &listKeys
      summary: List keys, in byte order
      parameters: [*keys, *prefix, *order, *max_results, *continuation, *binary, *timeout]
      responses: &listed {"200": *listing, default: *failure}
    post: &create
      summary: Store a value under a generated key
      parameters: [*w, *pw, *sloppy_quorum, *dw, *node_confirms, *timeout, *returnbody, *idempotency, *ttl, *ttlParameter]
      requestBody: *valueBody
      responses: {"201": {description: Stored, headers: {Location: {schema: *string}}}, default: *failure}
  /types/{type}/buckets/{bucket}/keys: {get: *listKeys, post: *create, parameters: [*type, *bucket]}

  /types/{type}/buckets/{bucket}/datatypes/{key}:
    parameters: [*type, *bucket, *key]
    get:
      summary: Read a counter, set, map or HyperLogLog
      parameters: [*r, *pr, *sloppy_quorum, *notfound_ok, *basic_quorum, *timeout, *include_context]
      responses:
        "200": &fetched {description: "Its type, value and context", content: {application/json: {schema: *object}}}
        "404": {description: No such key or type, content: {application/json: {schema: *object}, text/plain: {}}}
        default: *failure
    post:
      summary: Update it
      parameters: &updating [*w, *pw, *sloppy_quorum, *dw, *node_confirms, *timeout, *returnbody, *include_context, *idempotency, *ttl, *ttlParameter]
      requestBody: &riakOperation {required: true, description: An operation in Riak's form, content: {application/json: {}}}
      responses: {"200": *fetched, "204": *done, default: *failure}
  /types/{type}/buckets/{bucket}/datatypes:
    parameters: [*type, *bucket]
    post:
      summary: Create one under a generated key
      parameters: *updating
      requestBody: *riakOperation
      responses: {"201": {description: Created, headers: {Location: {schema: *string}}}, default: *failure}
  /buckets/{bucket}/counters/{key}:
    parameters: [*bucket, *key]
    get:
      summary: Read a counter in the default type
      parameters: [*r, *pr, *sloppy_quorum, *notfound_ok, *basic_quorum, *timeout]
      responses: {"200": &total {description: The total, content: &amount {text/plain: {schema: *integer}}}, "404": *failure, default: *failure}
    post:
      summary: Add to it
      parameters: [*w, *pw, *sloppy_quorum, *dw, *node_confirms, *timeout, *returnvalue, *idempotency, *ttl, *ttlParameter]
      requestBody: {required: true, content: *amount}
      responses: {"200": *total, "204": *done, default: *failure}

  /buckets: &bucketList
    get: &listBuckets
      summary: List the buckets that hold a value
      parameters: [*buckets, *order, *max_results, *continuation, *binary, *timeout]
      responses: *listed
  /types/{type}/buckets: {get: *listBuckets, parameters: [*type]}
  /riak: *bucketList

  /buckets/{bucket}/index/{index}/{term}:
    parameters: [*bucket, *index, *term]
    get: &query
      summary: Query an index, in order of term and key
      parameters: [*order, *max_results, *continuation, *return_terms, *term_regex, *stream, *binary, *timeout]
      responses: *listed
  /buckets/{bucket}/index/{index}/{low}/{high}: {get: *query, parameters: [*bucket, *index, *low, *high]}
  /types/{type}/buckets/{bucket}/index/{index}/{term}: {get: *query, parameters: [*type, *bucket, *index, *term]}
  /types/{type}/buckets/{bucket}/index/{index}/{low}/{high}: {get: *query, parameters: [*type, *bucket, *index, *low, *high]}
  /buckets/{bucket}/index/{index}:
    parameters: [*bucket, *index]
    get: &openQuery
      summary: Query a range that may be open at either end; it needs from or to
      parameters: [*from, *to, *order, *max_results, *continuation, *return_terms, *term_regex, *stream, *binary, *timeout]
      responses: *listed
  /types/{type}/buckets/{bucket}/index/{index}: {get: *openQuery, parameters: [*type, *bucket, *index]}

  /buckets/{bucket}/changes:
    parameters: [*bucket]
    get: &changes
      summary: Follow a bucket that has the property changes; docs/changes.md has the rules
      parameters:
        - {name: since, in: query, description: 'A cursor, or "now". Without it the feed begins with every key.', schema: *string}
        - name: wait
          in: query
          description: Seconds to wait for a change (0); in a stream, between cursors while there is none (60)
          schema: {type: number, minimum: 0, maximum: 300}
        - *max_results
        - *prefix
        - {name: Last-Event-ID, in: header, description: Takes the place of since, schema: *string}
      responses:
        "200":
          description: >-
            The next changes. In a stream each is a message whose data is an Event. After them comes an event "cursor", whose
            ID is the cursor and whose data is Changes without the list. An event "error", with a StreamError, ends the stream.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Changes"}}
            application/vnd.kvd.raw-values: {}
            text/event-stream: {}
        "410": {description: The cursor is too old; begin again without one, content: {text/plain: {schema: *string}}}
        default: *failure
  /types/{type}/buckets/{bucket}/changes: {get: *changes, parameters: [*type, *bucket]}

  /batch:
    post:
      summary: Run many reads and writes; not atomic
      parameters: [*r, *w, *pr, *pw, *sloppy_quorum, *timeout]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}}
      responses:
        "200":
          description: A result for each operation
          content: {application/json: {schema: {$ref: "#/components/schemas/BatchResults"}}, application/vnd.kvd.raw-values: {}}
        default: *failure

  /buckets/{bucket}/props:
    parameters: [*bucket]
    get: &getProps
      summary: Read the properties in force
      responses:
        "200": {description: The properties, content: &propsJSON {application/json: {schema: {$ref: "#/components/schemas/Props"}}}}
        default: *failure
    put: &putProps
      summary: Change some properties, and create a type if it is new
      parameters: [*timeout]
      requestBody: {required: true, content: *propsJSON}
      responses: &changed {"204": *done, default: *failure}
    delete: &resetProps {summary: Reset the properties, parameters: [*timeout], responses: *changed}
  /types/{type}/buckets/{bucket}/props: {get: *getProps, put: *putProps, delete: *resetProps, parameters: [*type, *bucket]}
  /types/{type}/props:
    parameters: [*type]
    get: *getProps
    put: *putProps
  /buckets/{bucket}:
    parameters: [*bucket]
    delete: &drop {summary: Remove every key at once, parameters: [*timeout, *idempotency], responses: *changed}
  /types/{type}/buckets/{bucket}: {delete: *drop, parameters: [*type, *bucket]}
  /types/{type}: {delete: *drop, parameters: [*type]}
  /riak/{bucket}:
    parameters: [*bucket]
    get:
      summary: Read the properties, the keys or both
      parameters: [*props, *keys, *prefix, *order, *max_results, *continuation, *binary, *timeout]
      responses: &document {"200": {description: An object, content: {application/json: {schema: *object}}}, default: *failure}
    put: *putProps
    post: *create
  /props:
    get:
      summary: List every type and bucket with the properties that were set on it
      responses:
        "200": {description: Types before their buckets, content: {application/json: {schema: {$ref: "#/components/schemas/StoredProps"}}}}
        default: *failure

  /:
    get: {summary: List resources as Riak does, security: [], responses: {"200": {description: By Accept, content: {text/html: {}, application/json: {}}}}}
  /stats: {get: {summary: Name the version of Riak's API that kvd follows, responses: *document}}
  /openapi.yaml: {get: {summary: This description, security: [], responses: {"200": {description: OpenAPI, content: {application/yaml: {}}}}}}
  /ping: {get: {summary: Check that the process is up, security: [], responses: {"200": {description: OK, content: {text/html: {}}}}}}
  /livez:
    get: {summary: Check that the process is up, security: [], responses: &ok {"200": {description: OK, content: {text/plain: {}}}, default: *failure}}
  /readyz: {get: {summary: Check that the node can serve data, security: [], responses: *ok}}
  /metrics: {get: {summary: This node's metrics for Prometheus, responses: *ok}}
  /debug/pprof: {get: {summary: List the Go profiles, responses: *ok}}
  /debug/pprof/{name}:
    parameters: [*name]
    get:
      summary: Take a Go profile; "profile" is that of the CPU
      parameters:
        - {name: seconds, in: query, description: For the CPU, schema: {type: integer, minimum: 1, maximum: 60, default: 30}}
        - {name: debug, in: query, description: "For the others: above 0, as text", schema: {type: integer, minimum: 0, maximum: 2}}
      responses: {"200": {description: The profile, content: {application/octet-stream: {}, text/plain: {}}}, default: *failure}

  /admin:
    get: {summary: The status page, security: [], responses: {"200": {description: "At /admin/", content: {text/html: {}}}}}
  /admin/assets/{file}:
    parameters: [{name: file, in: path, required: true, schema: *string}]
    get: {summary: A file of the status page, security: [], responses: {"200": {description: The file, content: {"*/*": {}}}}}
  /admin/tokens:
    get:
      summary: List the cluster's tokens
      responses:
        "200": {description: By name, content: {application/json: {schema: {$ref: "#/components/schemas/Tokens"}}}}
        default: *failure
    post:
      summary: Create a token
      parameters: [*timeout]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
      responses:
        "200": {description: "Its secret, shown only now", content: {application/json: {schema: {$ref: "#/components/schemas/NewToken"}}}}
        default: *failure
  /admin/tokens/{name}:
    parameters: [*name]
    delete: {summary: Revoke a token, parameters: [*timeout], responses: *changed}
  /admin/tokens/{name}/rotate:
    parameters: [*name]
    post:
      summary: Give a token a new secret
      parameters: [*timeout]
      requestBody: {content: {application/json: {schema: {type: object, properties: {grace_seconds: {type: integer, minimum: 0, maximum: 2592000, default: 0}}}}}}
      responses:
        "200": {description: "The new secret, shown only now", content: {application/json: {schema: {$ref: "#/components/schemas/Rotation"}}}}
        default: *failure
  /admin/status: {get: {summary: The whole cluster through this node, parameters: [*timeout], responses: *document}}
  /admin/buckets:
    get:
      summary: The keys and bytes of each bucket that the token may read, across the cluster
      parameters:
        - {name: type, in: query, description: "Only this type's buckets; by default, those of every type", schema: *string}
        - {name: bucket, in: query, description: Only this bucket, schema: *string}
        - {name: largest, in: query, description: "Only so many, with the most bytes first and no pages", schema: {type: integer, minimum: 1, maximum: 1000}}
        - {name: max_results, in: query, description: The size of a page, schema: {type: integer, minimum: 1, maximum: 10000}}
        - *continuation
        - *timeout
      responses: *document
  /admin/top:
    get:
      summary: The busiest keys, the largest keys and the slowest requests of the last minute, as far as the token may read them
      parameters:
        - {name: max_results, in: query, description: The length of each list, schema: {type: integer, minimum: 1, maximum: 50, default: 10}}
        - *timeout
      responses: *document
  /admin/join:
    post:
      summary: Join the cluster of a peer
      parameters: [*timeout]
      requestBody: &change {content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}}
      responses: *document
  /admin/leave:
    post: {summary: Have a member hand everything over, parameters: [*timeout], requestBody: *change, responses: *document}
  /admin/remove:
    post: {summary: Replace a dead member by copies from the survivors, parameters: [*timeout], requestBody: *change, responses: *document}
  /admin/cancel:
    post: {summary: Turn back the moves that have not finished, parameters: [*timeout], requestBody: *change, responses: *document}
  /admin/replicas:
    post: {summary: Set the number of copies, parameters: [*timeout], requestBody: *change, responses: *document}
  /admin/inspect/buckets/{bucket}/keys/{key}:
    parameters: [*bucket, *key]
    get: &inspect {summary: Every owner's copy of a key, parameters: [*timeout], responses: *document}
  /admin/inspect/types/{type}/buckets/{bucket}/keys/{key}: {get: *inspect, parameters: [*type, *bucket, *key]}
