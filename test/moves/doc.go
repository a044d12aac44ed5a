// Package moves scripts changes of members and owners on simulated clusters. Each
// test forces one schedule, checks that it did, and then checks a promise.
package moves
