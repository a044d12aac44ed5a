package shop

import (
	"testing"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

func TestCartOutlivesANode(t *testing.T) {
	cluster := kvdtest.New(t, 3)
	c, err := client.New(client.Config{URLs: cluster.URLs()})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()

	cart := client.Bucket{Name: "carts"}.Key("ada")
	if err := c.Put(t.Context(), cart, client.Value{Data: []byte("tea")}); err != nil {
		t.Fatal(err)
	}
	cluster.Crash(0)
	got, err := c.Get(t.Context(), cart)
	if err != nil || string(got.Values[0].Data) != "tea" {
		t.Fatalf("read %+v, %v; want tea", got, err)
	}
}
