package auth

import "testing"

func TestWhatAGrantAllows(t *testing.T) {
	for _, c := range []struct {
		has, need Grant
		allowed   bool
	}{
		{Grant{Admin, "", ""}, Grant{Read, "t", "b"}, true},
		{Grant{Write, "t", ""}, Grant{Write, "t", "b"}, true},
		{Grant{Write, "t", "b"}, Grant{Read, "t", "b"}, true},
		{Grant{Write, "", ""}, Grant{Admin, "t", "b"}, false},
		{Grant{Admin, "t", "b"}, Grant{Read, "t", ""}, false},
		{Grant{Admin, "t", "b"}, Grant{Read, "t", "bb"}, false},
		{Grant{Admin, "t", "b"}, Grant{Read, "u", "b"}, false},
		{Grant{Admin, DefaultType, ""}, Grant{Read, "", ""}, false},
		// What this version cannot make sense of allows nothing.
		{Grant{Admin, "", "b"}, Grant{Read, "t", "b"}, false},
		{Grant{"future", "", ""}, Grant{Read, "t", "b"}, false},
		{Grant{Admin, "", ""}, Grant{}, false},
	} {
		if got := (Token{Grants: []Grant{c.has}}).Allows(c.need); got != c.allowed {
			t.Errorf("%v allows %v: %v", c.has, c.need, got)
		}
	}
}

// Operators make lines for admin.sha256 with sha256sum.
func TestAHashIsThePlainSHA256(t *testing.T) {
	hash, err := ParseHash("BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD")
	if err != nil || hash != HashOf("abc") {
		t.Errorf("got %v, %v", hash, err)
	}
}
