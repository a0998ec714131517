// Package postgres tests and benchmarks the Postgres sink against a real server, under the e2e tag.
package postgres
