// Loaded before riak-js, which predates this Node.js. It hands http.request an
// object whose path and headers are inherited getters, and Node.js now reads only
// own properties. The shim also keeps every request on the cluster under test.
const http = require('node:http');

const request = http.request;
http.request = (options, callback) => {
  const { method, path, headers, agent, port } = options;
  // One test ignores HTTP_PORT and asks for Riak's usual port.
  if (![process.env.HTTP_PORT, '8098'].includes(String(port))) {
    throw new Error(`port ${port} is not that of the cluster under test`);
  }
  return request({ host: '127.0.0.1', port: process.env.HTTP_PORT, method, path, headers, agent }, callback);
};
