//go:build !race

package transport

func raceSending([]byte)  {}
func raceReceived([]byte) {}
