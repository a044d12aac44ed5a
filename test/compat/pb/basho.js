// Sends every message that kvd serves through Basho's Node.js client, with and without TLS.
'use strict';

const assert = require('assert/strict');
const fs = require('fs');
const Riak = require('basho-riak-client');
const CommandBase = require('basho-riak-client/lib/commands/commandbase');

const { KV, CRDT } = Riak.Commands;
const siblings = 'no_riak_test_bucket_type';
const typeOf = (kind) => `no_riak_test_crdt_${kind}`;
const bucket = 'basho';
const all = 4294967292;

function connect(addrs, auth) {
  const nodes = addrs.split(',').map((addr) => {
    const [remoteAddress, port] = addr.split(':');
    return new Riak.Node({ remoteAddress, remotePort: Number(port), ...(auth && { auth: { ...auth } }) });
  });
  return new Promise((resolve, reject) => {
    new Riak.Client(new Riak.Cluster({ nodes }), (err, client) => (err ? reject(new Error(err)) : resolve(client)));
  });
}

// Raw sends a message that the client can encode, but has no command for.
class Raw extends CommandBase {
  constructor({ request, response, fields }, callback) {
    super(request, response, callback);
    this.fields = fields;
  }

  constructPbRequest() {
    return this.fields && this.getPbReqBuilder().set(this.fields);
  }

  onSuccess(message) {
    this._callback(null, message);
    return true;
  }
}

function everyMessage(addrs, auth) {
  let client;
  before(async () => { client = await connect(addrs, auth); });
  after((done) => client.stop(() => done()));

  const settle = (start) => new Promise((resolve, reject) => start((err, result) => (err ? reject(new Error(err)) : resolve(result))));
  const run = (Command, options) => settle((done) => client.execute(new Command(options, done)));
  const raw = (name, fields) => run(Raw, { request: `${name}Req`, response: `${name}Resp`, fields });
  const store = (key, value, options) => run(KV.StoreValue, { bucket, key, value, ...options });
  const fetch = (key, options) => run(KV.FetchValue, { bucket, key, ...options });
  const texts = (found) => found.values.map((object) => object.value.toString());

  it('pings, and names the server', async () => {
    assert.equal(await settle((done) => client.ping(done)), true);
    const info = await settle((done) => client.fetchServerInfo(done));
    assert.match(`${info.node} ${info.server_version}`, /^[a-z]+[123] 3\.0\.16$/);
  });

  it('gets and sets the client ID', async () => {
    assert.equal((await raw('RpbGetClientId')).client_id.toHex(), '00000000');
    assert.equal(await raw('RpbSetClientId', { client_id: Buffer.from('me') }), null);
  });

  it('stores, fetches and deletes a value with all its metadata', async () => {
    const object = new KV.RiakObject().setValue(Buffer.alloc(300000, 'v')).setContentType('text/plain').setContentEncoding('gzip')
      .setUserMeta([{ key: 'colour', value: 'red' }]).setLinks([{ bucket: 'people', key: 'ada', tag: 'owner' }])
      .addToIndex('name_bin', 'Smith, John');
    await store('whole', object, { w: all });
    const found = await fetch('whole', { r: 1 });
    for (const part of ['value', 'contentType', 'contentEncoding', 'userMeta', 'links', 'indexes']) {
      assert.deepEqual(found.values[0][part], object[part]);
    }
    assert.ok(Math.abs(found.values[0].lastModified - Date.now()) < 60000);
    assert.deepEqual(texts(await fetch('whole', { headOnly: true })), ['']);
    // FetchValue expects a vclock beside "unchanged", which Riak does not send either.
    const again = await raw('RpbGet', { bucket: Buffer.from(bucket), key: Buffer.from('whole'), if_modified: found.vclock });
    assert.equal(again.unchanged, true);

    await run(KV.DeleteValue, { bucket, key: 'whole', vclock: found.vclock });
    assert.equal((await fetch('whole')).isNotFound, true);
    assert.ok((await fetch('whole', { returnDeletedVClock: true })).vclock.length > 0);
  });

  it('generates a key', async () => {
    const { generatedKey } = await run(KV.StoreValue, { bucket, value: 'new' });
    assert.deepEqual(texts(await fetch(generatedKey)), ['new']);
  });

  it('keeps siblings until a write has seen them', async () => {
    await store('cart', 'a', { bucketType: siblings });
    const both = await store('cart', 'b', { bucketType: siblings, returnBody: true });
    assert.deepEqual(texts(both), ['a', 'b']);
    await store('cart', 'ab', { bucketType: siblings, vclock: both.vclock });
    assert.deepEqual(texts(await fetch('cart', { bucketType: siblings })), ['ab']);
  });

  it('lets one of many conditional writes win', async () => {
    for (const [refusal, condition] of [
      ['match_found', async () => ({ ifNoneMatch: true })],
      ['modified', async () => ({ ifNotModified: true, vclock: (await fetch('lock')).vclock })],
    ]) {
      const options = await condition();
      const ends = await Promise.all([...'abcdef'].map((value) => store('lock', value, options).then(() => 'won', (err) => err.message)));
      assert.deepEqual(ends.sort(), [...Array(5).fill(refusal), 'won']);
    }
  });

  it('lists buckets and keys, and pages through an index', async () => {
    for (const n of [1, 2, 3]) {
      await store(`k${n}`, new KV.RiakObject().setValue('v').addToIndex('n_int', n * 10), { bucket: 'listed' });
    }
    assert.ok((await run(KV.ListBuckets, { stream: false })).buckets.includes('listed'));
    assert.deepEqual((await run(KV.ListKeys, { bucket: 'listed', stream: false })).keys, ['k1', 'k2', 'k3']);

    const query = (options) => run(KV.SecondaryIndexQuery, { bucket: 'listed', indexName: 'n_int', stream: false, ...options });
    const range = { rangeStart: 15, rangeEnd: 99, returnKeyAndIndex: true, maxResults: 1 };
    const first = await query(range);
    assert.deepEqual(first.values, [{ indexKey: 20, objectKey: 'k2' }]);
    assert.deepEqual((await query({ ...range, continuation: first.continuation })).values, [{ indexKey: 30, objectKey: 'k3' }]);
    assert.deepEqual((await query({ indexKey: 10 })).values, [{ indexKey: null, objectKey: 'k1' }]);
  });

  it('fetches a preflist', async () => {
    const { preflist } = await run(KV.FetchPreflist, { bucket, key: 'k' });
    assert.equal(new Set(preflist.filter((item) => item.primary).map((item) => item.node)).size, 3);
  });

  it('sets and resets properties', async () => {
    const props = () => run(KV.FetchBucketProps, { bucket: 'tuned' });
    const usual = await props();
    await run(KV.StoreBucketProps, { bucket: 'tuned', allowMult: true, w: all, r: 1, chashKeyfun: usual.chashKeyfun });
    assert.deepEqual(await props(), { ...usual, allowMult: true, w: all, r: 1 });
    await run(KV.ResetBucketProps, { bucket: 'tuned' });
    assert.deepEqual(await props(), usual);

    await run(KV.StoreBucketTypeProps, { bucketType: typeOf('hll'), hllPrecision: 12 });
    const ofType = await run(KV.FetchBucketTypeProps, { bucketType: typeOf('hll') });
    assert.deepEqual([ofType.dataType, ofType.hllPrecision, ofType.nVal], ['hll', 12, 3]);
  });

  it('counts', async () => {
    const at = { bucketType: typeOf('counter'), bucket, key: 'k' };
    assert.equal((await run(CRDT.FetchCounter, at)).isNotFound, true);
    await Promise.all(Array.from({ length: 40 }, () => run(CRDT.UpdateCounter, { ...at, increment: 2 })));
    assert.equal((await run(CRDT.UpdateCounter, { ...at, increment: -80 })).counterValue, 0);
    assert.equal((await run(CRDT.FetchCounter, at)).counterValue, 0);
  });

  it('counts in the old way', async () => {
    const at = { bucket: Buffer.from('old'), key: Buffer.from('k') };
    await assert.rejects(raw('RpbCounterUpdate', { ...at, amount: 1 }), /allow_mult=true/);
    await run(KV.StoreBucketProps, { bucket: 'old', allowMult: true });
    assert.equal((await raw('RpbCounterUpdate', { ...at, amount: -7, returnvalue: true })).value.toNumber(), -7);
    assert.equal((await raw('RpbCounterGet', at)).value.toNumber(), -7);
  });

  it('keeps a member that is added again during its removal', async () => {
    const at = { bucketType: typeOf('set'), bucket, key: 'k' };
    const { context } = await run(CRDT.UpdateSet, { ...at, additions: ['b', 'a', 'c'] });
    await run(CRDT.UpdateSet, { ...at, additions: ['a'] });
    await run(CRDT.UpdateSet, { ...at, removals: ['a', 'b'], context });
    assert.deepEqual((await run(CRDT.FetchSet, at)).values, ['a', 'c']);
  });

  it('updates a nested map', async () => {
    const at = { bucketType: typeOf('map'), bucket, key: 'k' };
    const fill = new CRDT.UpdateMap.MapOperation();
    fill.incrementCounter('n', 3).addToSet('tags', 'x').setRegister('name', Buffer.from('ada')).map('inner').setFlag('on', true);
    const { context } = await run(CRDT.UpdateMap, { ...at, op: fill });
    const trim = new CRDT.UpdateMap.MapOperation();
    trim.removeCounter('n').map('inner').setFlag('on', false);
    await run(CRDT.UpdateMap, { ...at, op: trim, context });
    const empty = { counters: {}, sets: {}, registers: {}, flags: {}, maps: {} };
    assert.deepEqual((await run(CRDT.FetchMap, at)).map, {
      ...empty, sets: { tags: ['x'] }, registers: { name: Buffer.from('ada') }, maps: { inner: { ...empty, flags: { on: false } } },
    });
  });

  it('estimates with a HyperLogLog', async () => {
    const at = { bucketType: typeOf('hll'), bucket };
    const { generatedKey } = await run(CRDT.UpdateHll, { ...at, additions: [...'abcdea'] });
    assert.equal((await run(CRDT.FetchHll, { ...at, key: generatedKey })).cardinality, 5);
  });

  it('grows a grow-only set', async () => {
    const at = { type: Buffer.from(typeOf('gset')), bucket: Buffer.from(bucket), key: Buffer.from('k') };
    await raw('DtUpdate', { ...at, op: { gset_op: { adds: [Buffer.from('b'), Buffer.from('a')] } } });
    assert.deepEqual((await raw('DtFetch', at)).value.gset_value.map((member) => member.toUTF8()), ['a', 'b']);
  });

  it('is told what kvd lacks', async () => {
    await assert.rejects(settle((done) => client.mapReduce('{"inputs":"b","query":[]}', done)), /no MapReduce/);
    await assert.rejects(settle((done) => client.search({ indexName: 'i', q: '*:*' }, done)), /no search/);
    await assert.rejects(settle((done) => client.tsQuery({ query: 'select 1' }, done)), /no time series/);
  });
}

describe('basho-riak-client in the clear', () => everyMessage(process.env.PLAIN_NODES));

describe('basho-riak-client with TLS and a token', () => {
  const read = (name) => fs.readFileSync(`${process.env.CREDENTIALS}/${name}`, 'utf8');
  everyMessage(process.env.SECURE_NODES, { user: 'anyone', password: read('admin.token').trim(), ca: read('ca.crt'), rejectUnauthorized: true });
});
