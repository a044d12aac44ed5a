// Package status tests what an operator learns of the whole cluster through one node.
package status
