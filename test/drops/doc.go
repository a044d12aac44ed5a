// Package drops holds the scripted scenarios in which a bucket is dropped.
package drops
