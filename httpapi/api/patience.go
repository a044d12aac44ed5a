package api

// PatienceHeader has the milliseconds after which a node that is cut off
// from its peers should fail the request, since the client has others to ask.
const PatienceHeader = "X-Kvd-Patience"
