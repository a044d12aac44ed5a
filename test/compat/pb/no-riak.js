// Points no-riak's own tests at the clusters that ./run has started, and leaves some out.
'use strict';

const childProcess = require('child_process');
const Riak = require('no-riak');
const Connection = require('no-riak/lib/connection');

const leftOut = {
  'kvd has no search': [
    'create schema', 'get schema', 'create index', 'get index', 'get index - all', 'delete index',
    'search', 'search - no results',
  ],
  'kvd has no MapReduce': ['map/reduce', 'map/reduce - keep=false', 'map/reduce - invalid inputs'],
  'it names addresses that are not the cluster\'s': [
    'ping - unreachable host',
    'pool should split connections according to server weights',
    'failed connection should be rejected with RiakConnectionError (retries=0)',
    'failed connection should be rejected with "no more connections" (retries > maxConnectionErrors)',
    'should throw No Connections when all servers disabled',
    'should disable failed server',
    'client.end() should return array of closed connections',
  ],
  'a token that may put may also delete': ['should not allow delete'],
};

// The tests turn Riak's security on and off with make. Here that chooses the cluster.
let nodes = process.env.PLAIN_NODES;
childProcess.exec = (command, _options, done) => {
  nodes = command === 'make enable-security' ? process.env.SECURE_NODES : process.env.PLAIN_NODES;
  done();
};

const Client = Riak.Client;
Riak.Client = function (options) {
  return new Client({ connectionString: nodes, ...options });
};

// No test may reach whatever else listens on this machine.
const ours = `${process.env.PLAIN_NODES},${process.env.SECURE_NODES}`.split(',');
const connect = Connection.prototype.connect;
Connection.prototype.connect = function () {
  if (!ours.includes(this.server())) throw new Error(`${this.server()} is not a node of the test`);
  return connect.call(this);
};

// Mocha runs no hook of a suite whose tests are all pending.
function skipLeftOut(suite) {
  for (const test of suite.tests) {
    const reason = Object.keys(leftOut).find((why) => leftOut[why].includes(test.title));
    if (reason) Object.assign(test, { pending: true, title: `${test.title} (left out: ${reason})` });
  }
  suite.suites.forEach(skipLeftOut);
  const children = [...suite.tests, ...suite.suites];
  suite.pending = children.every((child) => child.pending);
}

exports.mochaHooks = {
  beforeAll() {
    skipLeftOut(this.test.parent);
  },
};
