// Package identity holds the scenarios in which a node is not who it seems: an
// old copy of a member, a second process with its identity, or a newcomer in its place.
package identity
