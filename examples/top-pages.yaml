# The most requested pages of a web server's log, kept current in a table. Make it first:
#   CREATE TABLE top_pages (rank integer PRIMARY KEY, path text NOT NULL, views bigint NOT NULL);
# Then put the database's URL in a file named `database`, and name its folder:
#   FOLLOW=true INPUT=access.log thalweg run examples/top-pages.yaml --secrets-dir secrets --data-dir state
name: top-pages
sources:
  log: {type: file, path: "${INPUT:-examples/data/access.log}", format: lines, follow: "${FOLLOW:-false}"}
operators:
  requests: {type: parse, inputs: [log], format: combined}
  served: {type: filter, inputs: [requests], where: status < 400}
  counts: {type: aggregate, inputs: [served], key: [path], values: {views: count()}}
  best: {type: top, inputs: [counts], n: "${N:-10}", by: views, key: [path]}
sinks:
  table: {type: postgres, inputs: [best], url: {secret: database}, table: top_pages, columns: [rank, path, views], key: [rank]}
