package connector

// Files is the part of a host's file system that jobs may touch. The zero value allows nothing.
type Files struct{}
