site_name: turn-orchestrator
site_description: The turn layer for voice bots
strict: true

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [site.css]
# The reader's browser fetches this to draw the state diagrams. The build needs no network.
extra_javascript: ["https://cdn.jsdelivr.net/npm/mermaid@11/dist/mermaid.min.js"]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_div_format
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Concepts: concepts.md
  - Guides:
      - guides/phone-bot.md
      - guides/commentator.md
      - guides/embedding.md
      - guides/tools.md
      - guides/changing-a-call.md
      - guides/turn-taking.md
      - guides/languages.md
      - guides/failures.md
      - guides/browser.md
      - guides/console.md
      - guides/bot-files.md
      - guides/testing.md
      - guides/debugging.md
      - guides/checking.md
      - guides/releasing.md
      - guides/regression-gate.md
      - guides/bridge.md
      - guides/deploying.md
      - guides/from-pipecat-or-livekit.md
  - Providers:
      - providers/index.md
      - providers/gemini.md
      - providers/openai.md
      - providers/a2a.md
      - providers/deepgram.md
      - providers/cartesia.md
      - providers/livekit-plugins.md
      - providers/local.md
  - Reference:
      - reference/api.md
      - reference/providers.md
      - reference/cli.md
      - reference/policy.md
      - reference/events.md
      - reference/findings.md
      - reference/language-files.md
      - reference/limits.md
  - Internals:
      - internals/architecture.md
      - internals/states.md
      - internals/log.md
      - internals/attribution.md
      - internals/voice-detector.md
      - internals/speech-chunks.md
      - internals/simulator.md
      - internals/speed.md
