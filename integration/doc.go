// Package integration holds the tests that run real thalweg processes, and kill, freeze, cut off and move them.
// One checker compares every output with a closed formula. docs/guarantees.md pairs each promise with its test.
package integration
