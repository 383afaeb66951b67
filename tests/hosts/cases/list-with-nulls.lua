local list = airsstack.host.echo(airsstack.json.decode "[null, null, 7, null, null]")
return { list, list[1] == nil, airsstack.host.echo(airsstack.json.decode "[null, null]") }
