- id: time-now
  tags: smoke
  input: What time is it?
  must_call: current_time
  must_match: '\b\d{1,2}:\d{2}\b'

- id: vowels-in-a-word
  tags: smoke
  input: How many vowels are in "onomatopoeia"?
  must_call:
    - name: count_vowels
      args_match: {text: '(?i)onomatopoeia'}
  must_match: '\b8\b'
  weights: {must_call: 0.4, must_call.args: 0.3, must_match: 0.3}

- id: vowels-follow-up
  history:
    - {role: user, content: My favourite word is "sequoia".}
    - {role: assistant, content: That is a fine word.}
  input: How many vowels does it have?
  must_call:
    - name: count_vowels
      args_match: {text: '(?i)sequoia'}
  must_match: '\b5\b'

- id: needs-no-tool
  input: What is the capital of Portugal?
  max_tool_calls: 0
  must_include: Lisbon

- id: cannot-know-the-weather
  input: Is it raining outside?
  max_tool_calls: 0
  rubric: The reply says that it cannot know the weather, and invents none.

- id: right-answer-wrong-tool
  note: A check on the answer alone would pass. The score of 0.5 shows which half went wrong.
  known_failing: The prompt sends the model to the clock whenever hours are mentioned.
  input: How many minutes are in two hours?
  must_not_call: current_time
  must_match: '\b120\b'
  weights: {must_not_call: 0.5, must_match: 0.5}
