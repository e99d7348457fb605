"""Members of public classes that only the package's own modules use. The pages leave them out."""

INTERNAL = {
    "ActionRecord": "forgotten told",
    "Bot": """tool_sources spoken_language in_language asrs llms logged_policy voices voice_detector
        shared_detector voice at_rate health services input_rate needs_mic_rate first_event""",
    "ConsentJudge": "in_language unclear",
    "PhoneCall": "life send start run",
    "Tool": "check needs_wording describe run",
    "TurnHandle": "changes",
    "TurnRecord": """sample_rate typed prompt_role pieces seams received_bytes played_bytes
        dropped_bytes pauses request arrivals rounds late_stages speech round_starts said_this_round
        readable""",
}
