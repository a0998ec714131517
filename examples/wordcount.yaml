# Counts the words of a text. INPUT names another text, or a glob of them.
name: wordcount
sources:
  text: {type: file, path: "${INPUT:-LICENSE}", format: lines}
operators:
  words: {type: split, inputs: [text], field: line, as: word, pattern: "[A-Za-z]+", lower: true}
  counts: {type: aggregate, inputs: [words], key: [word], values: {n: count()}, emit: final}
sinks:
  out: {type: stdout, inputs: [counts]}
