// Package usage tests what a cluster says that it holds and serves: the counts of its buckets, and what stands out among its requests.
package usage
