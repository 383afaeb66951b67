local regex = airsstack.regex
return { regex.is_match("^\\p{Greek}+$", "αβγ"), regex.replace_all("(\\d+)", "a1b22", "<$1>"), (pcall(regex.compile, "(")) }
