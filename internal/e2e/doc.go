// Package e2e tests Postern from outside, as its clients and its operator see it, in front of a
// real Valkey and the backend of package chat. The harness is in the files named harness*_test.go:
//
//	w := start(t, "delivery: {wait: 1s}")
//	w.chat.SetMembers("ops", "alice", "bob")
//	w.as("alice").post("ops", "Divert to LIS", key("k1")).expect(201)
//	rows := w.as("bob").awaitRows(1)
package e2e
