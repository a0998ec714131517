package broker

import "sync"

// A Write waits while this much output is queued behind what is being sent.
const queueBytes = 4 << 20

// Queue sends a sink's output in order, beside its task, so that the task does not wait out each round trip.
type Queue struct {
	send func(output []byte) error

	mu            sync.Mutex
	changed       sync.Cond
	queued, spare []byte
	written, sent int64
	sending       bool
	err           error
}

// NewQueue takes a function that returns once output is safe, or the task is told to stop. Its first error is final.
func NewQueue(send func(output []byte) error) *Queue {
	q := &Queue{send: send}
	q.changed.L = &q.mu
	return q
}

// Write implements connector.Sink.
func (q *Queue) Write(output []byte) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queued) >= queueBytes && q.err == nil {
		q.changed.Wait()
	}
	if q.err != nil {
		return q.err
	}
	q.queued, q.written = append(q.queued, output...), q.written+int64(len(output))
	if !q.sending {
		q.sending = true
		go q.drain()
	}
	return nil
}

func (q *Queue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queued) > 0 && q.err == nil {
		output := q.queued
		q.queued = q.spare[:0]
		q.changed.Broadcast()
		q.mu.Unlock()
		err := q.send(output)
		q.mu.Lock()
		if q.spare, q.err = output, err; err == nil {
			q.sent += int64(len(output))
		}
	}
	q.sending = false
	q.changed.Broadcast()
}

// Sync implements connector.Sink.
func (q *Queue) Sync() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for end := q.written; q.sent < end && q.err == nil; {
		q.changed.Wait()
	}
	return q.err
}

// Settle returns once nothing is being sent.
func (q *Queue) Settle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.sending {
		q.changed.Wait()
	}
}
