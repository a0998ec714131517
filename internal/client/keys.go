package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// Keys is the cluster keys that the agents accept.
type Keys struct {
	Keys   []Key    `json:"keys"`
	Nodes  []string `json:"nodes" doc:"The agents that have confirmed that they have just these."`
	Missed []Missed `json:"missed" doc:"The agents that have not."`
}

// Key is a cluster key, less its secret.
type Key struct {
	ID    string `json:"id"`
	InUse bool   `json:"in_use"`
}

// Missed is an agent that could not be told of the keys.
type Missed struct {
	Node string `json:"node"`
	Why  string `json:"why"`
}

// NewKey is a cluster key to be accepted.
type NewKey struct {
	Key string `json:"key" doc:"As thalweg keygen prints it."`
}

// Keys lists the cluster's keys.
func (c *Client) Keys(ctx context.Context) (Keys, error) { return get[Keys](ctx, c, "/keys") }

// AddKey has the agents accept a key.
func (c *Client) AddKey(ctx context.Context, key string) (Keys, error) {
	return post[Keys](ctx, c, "/keys", NewKey{key})
}

// UseKey has the agents prefer a key that they accept.
func (c *Client) UseKey(ctx context.Context, id string) (Keys, error) {
	return post[Keys](ctx, c, "/keys/"+url.PathEscape(id)+"/use", nil)
}

// RemoveKey has the agents refuse a key. With force it does so even if some cannot be reached.
func (c *Client) RemoveKey(ctx context.Context, id string, force bool) (keys Keys, err error) {
	err = c.call(ctx, http.MethodDelete, fmt.Sprintf("/keys/%s?force=%t", url.PathEscape(id), force), nil, &keys)
	return keys, err
}
