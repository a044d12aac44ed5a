package httpapi

import "testing"

func FuzzObjectPathsAreMatchedAsMuxWould(f *testing.F) {
	for _, seed := range []string{
		k, "/types/t" + k, "/types/default" + k, "/types/" + k, "/types/t", k + "/", k + "/more", "/buckets/b/keys", "/buckets/b/keys/",
		"/buckets//keys/k", "/keys/k", "/types/t/keys/k", "/buckets/a+b/keys/%2F\xff\n", "/buckets/b/keys/%", "/types/%zz" + k,
		"/types/buckets/b/keys/k", "/buckets/keys/keys/keys", "/riak/b/k",
	} {
		f.Add(seed)
	}
	quick, plain := newRouter(routes()), newRouter(routes())
	if plain.objects = nil; quick.objects == nil {
		f.Fatal("objects are left to mux")
	}
	f.Fuzz(func(t *testing.T, path string) {
		got, err := quick.match(path)
		want, wantErr := plain.match(path)
		if got.path != want.path || got.key != want.key || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q gave %s with %v, %v, and not %s with %v, %v", path, got.path, got.key, err, want.path, want.key, wantErr)
		}
		if _, cut := cutObjectPath(path); cut != (want.path == objectPath) {
			t.Fatalf("%q has the route %q, and whether it was cut is %v", path, want.path, cut)
		}
	})
}
