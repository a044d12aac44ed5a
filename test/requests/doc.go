// Package requests holds scripted scenarios for reads and writes. Each forces one
// schedule on a simulated cluster by holding messages and syncs, checks that the
// schedule came about, and then checks what clients are shown.
package requests
