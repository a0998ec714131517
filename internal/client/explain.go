package client

import "context"

// Explanation says how a job does, and why.
type Explanation struct {
	Sentences []string `json:"sentences" doc:"Where the time goes, what limits the job, what would help, and what was moved."`
}

// Explain asks why a job does as it does.
func (c *Client) Explain(ctx context.Context, name string) (Explanation, error) {
	return get[Explanation](ctx, c, jobPath(name)+"/explain")
}
